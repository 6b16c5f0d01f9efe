//! Nodes as a cloud provider's kubelets register them, and the NodeConfigs that a platform team might keep for them.

use serde_json::{Value, json};

/// Every Node gets this label from a config.
pub(crate) const MANAGED: &str = "example.com/managed";
/// Marks the Nodes that the benchmark damages. No config reads it.
pub(crate) const PROBED: &str = "example.com/probed";

const IMAGES: usize = 50;
const ZONES: [&str; 3] = ["north-1a", "north-1b", "north-1c"];
/// Name, machine type, and whether it is tainted.
const POOLS: [(&str, &str, bool); 8] = [
    ("web-blue", "general-8", false),
    ("web-green", "general-8", false),
    ("data-batch", "compute-32", true),
    ("data-stream", "memory-16", false),
    ("ml-train", "gpu-96", true),
    ("ml-serve", "gpu-16", true),
    ("infra-ingress", "general-4", true),
    ("infra-build", "compute-16", false),
];
const CONDITIONS: [(&str, &str, &str, &str); 4] = [
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
];

pub(crate) fn name(i: usize) -> String {
    format!("worker-{i:05}.north-1.compute.example.com")
}

pub(crate) fn address(i: usize) -> String {
    format!("10.0.{}.{}", i / 250 % 250, i % 250 + 1)
}

pub(crate) fn node(i: usize, probed: bool) -> Value {
    let (name, zone, (pool, machine, _)) = (name(i), ZONES[i % ZONES.len()], POOLS[i % POOLS.len()]);
    let arch = if i.is_multiple_of(7) { "arm64" } else { "amd64" };
    let labels = json!({
        "beta.kubernetes.io/arch": arch,
        "beta.kubernetes.io/instance-type": machine,
        "beta.kubernetes.io/os": "linux",
        "failure-domain.beta.kubernetes.io/region": "north-1",
        "failure-domain.beta.kubernetes.io/zone": zone,
        "kubernetes.io/arch": arch,
        "kubernetes.io/hostname": name,
        "kubernetes.io/os": "linux",
        "node.kubernetes.io/instance-type": machine,
        "topology.kubernetes.io/region": "north-1",
        "topology.kubernetes.io/zone": zone,
        "example.com/capacity": if i % 5 < 2 { "spot" } else { "on-demand" },
        "example.com/pool": pool,
        PROBED: probed.to_string(),
    });
    let annotations = json!({
        "csi.volume.kubernetes.io/nodeid": format!(r#"{{"disk.csi.example.com":"i-{i:017x}"}}"#),
        "node.alpha.kubernetes.io/ttl": "0",
        "volumes.kubernetes.io/controller-managed-attach-detach": "true",
    });
    let images = (0..IMAGES).map(|image| {
        let repository = format!("registry.example.com/{pool}/service-{image}");
        let names = [format!("{repository}@sha256:{:064x}", image + 1), format!("{repository}:v1.{image}.0")];
        json!({"names": names, "sizeBytes": 900_000_000 / (image + 1)})
    });
    let conditions = CONDITIONS.map(|(type_, status, reason, message)| {
        let time = "2025-01-01T00:00:00Z";
        json!({
            "type": type_, "status": status, "reason": reason, "message": message,
            "lastHeartbeatTime": time, "lastTransitionTime": time,
        })
    });
    let resources = json!({"cpu": "16", "ephemeral-storage": "104845292Ki", "memory": "64777520Ki", "pods": "110"});
    let id = format!("{i:08x}-0000-4000-8000-000000000000");
    let status = json!({
        "addresses": [
            {"type": "InternalIP", "address": address(i)},
            {"type": "Hostname", "address": name},
        ],
        "allocatable": resources,
        "capacity": resources,
        "conditions": conditions,
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "images": images.collect::<Vec<_>>(),
        "nodeInfo": {
            "architecture": arch, "bootID": id, "machineID": format!("{i:032x}"), "systemUUID": id,
            "containerRuntimeVersion": "containerd://2.1.4", "kernelVersion": "6.12.0", "kubeProxyVersion": "",
            "kubeletVersion": "v1.34.1", "operatingSystem": "linux", "osImage": "Debian GNU/Linux 13 (trixie)",
        },
    });
    json!({
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": format!("example:///{zone}/i-{i:017x}")},
        "status": status,
    })
}

/// The strategic merge patch by which a kubelet says that nothing has changed.
pub(crate) fn heartbeat() -> Value {
    let conditions = CONDITIONS.map(|(type_, ..)| json!({"type": type_, "lastHeartbeatTime": "2025-01-01T00:05:00Z"}));
    json!({"status": {"conditions": conditions}})
}

/// Twenty configs, of which each Node matches four to eight. Some share a label, and one selects on another's.
pub(crate) fn configs() -> Vec<(String, Value)> {
    let on = |key: &str, pattern: &str| json!({"nodeSelector": {key: pattern}});
    let taint = |key: &str, value: &str, effect: &str| json!([{"key": key, "value": value, "effect": effect}]);
    let zones = ZONES.map(|zone| {
        let selector = json!({"matchLabels": {"topology.kubernetes.io/zone": zone}});
        (format!("zone-{zone}"), json!({"selector": selector, "labels": {"example.com/maintenance-window": zone}}))
    });
    let pools = POOLS.map(|(pool, _, is_tainted)| {
        let spec = json!({
            "selector": on("example.com/pool", &format!("^{pool}$")),
            "labels": {format!("node-role.kubernetes.io/{pool}"): "", "node-role.kubernetes.io/worker": ""},
            "taints": if is_tainted { taint("example.com/dedicated", pool, "NoSchedule") } else { json!([]) },
        });
        (format!("pool-{pool}"), spec)
    });
    let teams = ["web", "data", "ml", "infra"].map(|team| {
        let spec = json!({
            "selector": on("example.com/pool", &format!("^{team}-")),
            "labels": {"example.com/team": team},
            "annotations": {"example.com/runbook": format!("https://wiki.example.com/teams/{team}/nodes")},
        });
        (format!("team-{team}"), spec)
    });
    let others = [
        ("baseline", json!({"labels": {MANAGED: "true", "node-role.kubernetes.io/worker": ""}})),
        ("arm", json!({"selector": on("kubernetes.io/arch", "^arm"), "taints": taint("arch", "arm64", "NoSchedule")})),
        (
            "spot",
            json!({"selector": on("example.com/capacity", "^spot$"), "taints": taint("spot", "", "PreferNoSchedule")}),
        ),
        (
            "gpu",
            json!({"selector": on("node.kubernetes.io/instance-type", r"^gpu-\d+$"), "labels": {"example.com/gpu": ""}}),
        ),
        ("audited", json!({"selector": on("example.com/team", "^(data|ml)$"), "labels": {"example.com/audited": ""}})),
    ];
    others.map(|(name, spec)| (name.to_owned(), spec)).into_iter().chain(zones).chain(pools).chain(teams).collect()
}
