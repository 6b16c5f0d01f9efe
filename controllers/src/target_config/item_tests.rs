use super::super::fixture::{state, yaml};

const TAINTS: &str = "taints: [{key: t, effect: NoExecute, timeAdded: '2020-01-01T00:00:00Z', future: 1}";

#[test]
fn patch_holds_the_version_and_only_what_changes() {
    let old = state(&format!("labels: {{same: v, changed: v, gone: v}}, annotations: {{same: v}}, {TAINTS}]"));
    let new = state(&format!("labels: {{same: v, changed: w, new: ''}}, annotations: {{same: v}}, {TAINTS}]"));
    assert_eq!(
        old.patch_to(&new, "7"),
        yaml("metadata: {resourceVersion: '7', labels: {changed: w, gone: null, new: ''}}")
    );
}

#[test]
fn changed_taint_list_is_sent_whole() {
    let longer = format!("{TAINTS}, {{key: u, value: v, effect: NoSchedule}}]");
    let old = state(&format!("{TAINTS}]"));
    assert_eq!(old.patch_to(&state(&longer), "7")["spec"], yaml(&longer));
    assert_eq!(old.patch_to(&state(""), "7")["spec"], yaml("taints: null"));
}
