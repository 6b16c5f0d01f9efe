//! `trimtab rbac`.

use serde_json::{Value, json};
use trimtab_harness::trimtab;

use super::{items, printed_roles, text};

fn rules_on<'a>(role: &'a Value, resource: &'a str) -> impl Iterator<Item = &'a Value> {
    items(&role["rules"]).filter(move |rule| items(&rule["resources"]).any(|name| name == resource))
}

#[test]
fn no_role_has_a_wildcard_or_a_permission_over_roles() {
    let roles = printed_roles("");
    let rules: Vec<_> = roles.iter().flat_map(|role| items(&role["rules"])).map(Value::to_string).collect();
    assert!(!rules.is_empty());
    for rule in rules {
        assert!(!rule.contains('*') && !rule.contains("rbac.authorization.k8s.io"), "{rule}");
    }
}

#[test]
fn secrets_may_only_be_got_and_only_in_the_oci_namespaces() {
    for (flags, expected) in [
        ("", &["trimtab-system"][..]),
        ("--namespace ops", &["ops"]),
        ("--oci-secret-namespaces b,a,b", &["a", "b"]),
        ("--oci-secret-namespaces a --controllers configmap-sync,node-config,namespace-config,package", &[]),
    ] {
        let (roles, mut namespaces) = (printed_roles(flags), Vec::new());
        for role in &roles {
            for rule in rules_on(role, "secrets") {
                assert_eq!((text(&role["kind"]), &rule["verbs"]), ("Role", &json!(["get"])));
                namespaces.push(text(&role["metadata"]["namespace"]));
            }
        }
        assert_eq!(namespaces, expected, "{flags}");
    }
}

#[test]
fn every_kind_that_holds_no_secret_is_aggregated_into_view_and_only_for_reading() {
    let mut roles = printed_roles("");
    roles.retain(|role| role["metadata"]["labels"]["rbac.authorization.k8s.io/aggregate-to-view"] == "true");
    let mut kinds = Vec::new();
    for rule in roles.iter().flat_map(|role| items(&role["rules"])) {
        assert_eq!(rule["verbs"], json!(["get", "list", "watch"]));
        kinds.extend(items(&rule["resources"]).map(text));
    }
    assert_eq!(kinds, ["configmapcopies", "configmapsyncs", "lbregistrars", "namespaceconfigs", "nodeconfigs"]);
}

#[test]
fn admin_and_edit_may_write_only_config_map_syncs_and_may_read_packages() {
    let mut roles = printed_roles("");
    let into =
        |role: &Value, name: &str| role["metadata"]["labels"].to_string().contains(&format!("aggregate-to-{name}"));
    roles.retain(|role| into(role, "admin") || into(role, "edit"));
    let [role, packages] = &roles[..] else { panic!("{roles:#?}") };
    let read = json!([{"apiGroups": ["uds.dev"], "resources": ["packages"], "verbs": ["get", "list", "watch"]}]);
    assert_eq!(packages["rules"], read);
    let labels = json!({
        "app.kubernetes.io/name": "trimtab",
        "rbac.authorization.k8s.io/aggregate-to-admin": "true",
        "rbac.authorization.k8s.io/aggregate-to-edit": "true",
    });
    assert_eq!(role["metadata"]["labels"], labels);
    assert_eq!(
        items(&role["rules"]).flat_map(|rule| items(&rule["resources"])).collect::<Vec<_>>(),
        ["configmapsyncs"]
    );
}

#[test]
fn only_the_chosen_controllers_roles_are_bound_and_to_the_chosen_account() {
    let objects = printed_roles("--controllers node-config --namespace ops --service-account robot");
    let names = objects.iter().map(|object| format!("{} {}", text(&object["kind"]), text(&object["metadata"]["name"])));
    let expected = [
        "ClusterRole trimtab-node-config",
        "ClusterRole trimtab-node-config-view",
        "ClusterRoleBinding trimtab-node-config",
        "Role trimtab-leader-election",
        "RoleBinding trimtab-leader-election",
    ];
    assert_eq!(names.collect::<Vec<_>>(), expected);
    for binding in [&objects[2], &objects[4]] {
        assert_eq!(binding["subjects"], json!([{"kind": "ServiceAccount", "name": "robot", "namespace": "ops"}]));
    }
}

#[test]
fn bad_name_is_refused_and_no_role_is_printed() {
    for flag in ["--controllers", "--namespace", "--service-account", "--oci-secret-namespaces"] {
        let output = trimtab().args(["rbac", flag, "*"]).output().unwrap();
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{flag}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(flag));
    }
}
