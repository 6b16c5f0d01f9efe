//! The settings of the operator that runs in the cluster, from its Deployment.

use anyhow::{anyhow, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use kube_core::Expression;
use trimtab::client::Client;
use trimtab::{Object, Scope};

/// The flags that mean the same to `run` and to `plan`.
const SHARED: [&str; 9] = [
    "admin-namespaces",
    "oci-realm-domain",
    "domain",
    "admin-domain",
    "cluster-domain",
    "trust-domain",
    "mesh-mode",
    "kube-api-cidrs",
    "kube-node-cidrs",
];

/// The operator's flags as `--name=value`, less those that the user `has_given`, and what the report says about them.
///
/// It looks in one namespace only, since anybody could put the label on a Deployment of their own.
/// If there may be one whose settings are unknown, that is an error for a gate, which would judge by the wrong ones.
pub(super) async fn flags(
    client: &Client,
    namespace: &str,
    is_gate: bool,
    has_given: impl Fn(&str) -> bool,
) -> anyhow::Result<(Vec<String>, String)> {
    if SHARED.into_iter().all(&has_given) {
        return Ok((Vec::new(), "the operator runs with the settings that were given".into()));
    }
    let label = Expression::Equal("app.kubernetes.io/name".into(), "trimtab".into());
    let assuming = |why: String| Ok((Vec::new(), format!("the operator runs with the settings above; {why}")));
    let unknown = |why: String| match is_gate {
        true => Err(anyhow!("--fail-on needs the settings of the operator, but {why}")),
        false => assuming(why),
    };
    let entries = match client.api::<Deployment>().list(&Scope::namespace(namespace).labels(label.into())).await {
        Ok(entries) => entries,
        Err(error) => return unknown(format!("its Deployment cannot be read: {error}")),
    };
    let mut operators = entries.iter().filter_map(|entry| {
        let containers = &entry.object()?.spec.as_ref()?.template.spec.as_ref()?.containers;
        Some((entry.object()?.key(), containers.iter().find(|container| words(container).contains(&"run"))?))
    });
    let (key, container) = match (operators.next(), operators.next()) {
        (Some(only), None) => only,
        (None, _) => return assuming(format!("namespace {namespace} has no Deployment of it")),
        _ => return unknown(format!("namespace {namespace} has several Deployments of it")),
    };
    let (mut flags, mut unread) = (Vec::new(), Vec::new());
    for flag in SHARED.into_iter().filter(|flag| !has_given(flag)) {
        match values(container, flag) {
            Some(values) => flags.extend(values.iter().map(|value| format!("--{flag}={value}"))),
            None => unread.push(format!("--{flag}")),
        }
    }
    let mut assumption = format!("the settings that were not given are those of Deployment {key}");
    if !unread.is_empty() {
        let unread = unread.join(", ");
        ensure!(!is_gate, "--fail-on needs {unread}, which Deployment {key} may take from elsewhere; give them");
        assumption += &format!(", except {unread}, which it may take from elsewhere");
    }
    Ok((flags, assumption))
}

fn words(container: &Container) -> Vec<&str> {
    container.command.iter().chain(&container.args).flatten().map(String::as_str).collect()
}

/// What `container` gives for a flag, by arguments or else by its variable. `None` if the pod alone knows.
fn values<'a>(container: &'a Container, flag: &str) -> Option<Vec<&'a str>> {
    let (words, long) = (words(container), format!("--{flag}"));
    let mut values =
        Vec::from_iter(words.iter().enumerate().filter_map(|(at, word)| match word.strip_prefix(&long)? {
            "" => words.get(at + 1).copied(),
            rest => rest.strip_prefix('='),
        }));
    if values.is_empty() {
        let name = format!("TRIMTAB_{}", flag.to_uppercase().replace('-', "_"));
        match container.env.iter().flatten().rfind(|variable| variable.name == name) {
            Some(variable) if variable.value_from.is_none() => {
                values.push(variable.value.as_deref().unwrap_or_default())
            }
            None if container.env_from.is_none() => {}
            _ => return None,
        }
    }
    Some(values).filter(|values| values.iter().all(|value| !value.contains("$(")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn argument_wins_over_variable_and_a_reference_is_unknown() {
        let container: Container = serde_json::from_value(json!({
            "name": "trimtab",
            "args": ["run", "--domain", "a.test", "--kube-api-cidrs=10.0.0.0/8", "--kube-api-cidrs=::/0", "--mesh-mode=$(M)"],
            "env": [
                {"name": "TRIMTAB_DOMAIN", "value": "b.test"},
                {"name": "TRIMTAB_ADMIN_DOMAIN", "value": "c.test"},
                {"name": "TRIMTAB_TRUST_DOMAIN", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}},
            ],
        }))
        .unwrap();
        let flags = ["domain", "kube-api-cidrs", "admin-domain", "cluster-domain", "trust-domain", "mesh-mode"];
        let found = flags.map(|flag| values(&container, flag).map(|values| values.join(" ")));
        assert_eq!(json!(found), json!(["a.test", "10.0.0.0/8 ::/0", "c.test", "", null, null]));
    }
}
