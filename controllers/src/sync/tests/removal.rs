//! When a copy goes, and when the brake, a pause or a replaced namespace keeps it.

use super::fixture::{APPROVED, World};

const TO_TEAMS: &str = "sourceNamespace: dev, namespaceSelector: {matchLabels: {team: a}}";
const TYPO: &str = "sourceNamespace: dev, namespaceSelector: {matchLabels: {taem: a}}";

/// The ConfigMapCopy `c` has copied `dev/x` and `dev/z` to the namespaces `a` and `b`.
fn copied() -> World {
    let world = World::new(&["dev", "other"]);
    world.sync("c", TO_TEAMS);
    for name in ["x", "z"] {
        world.config_map(&format!("dev/{name}"), "");
        for namespace in ["a", "b"] {
            world.namespace(namespace, "labels: {team: a}");
            world.copy(&format!("{namespace}/{name}"), "c", &format!("dev/{name}"));
        }
    }
    assert_eq!(world.targets("c").len(), 4);
    world
}

fn unwanted(world: &World, sync: &str) -> Vec<String> {
    let mut unwanted = Vec::from_iter(world.survey(sync).unwanted.iter().map(ToString::to_string));
    unwanted.sort();
    unwanted
}

#[test]
fn edit_that_matches_nothing_is_held_but_a_deleted_source_still_goes() {
    let world = copied();
    world.sync("c", TYPO);
    assert_eq!((unwanted(&world, "c"), world.step("a/x")), (vec![], "leave".into()));
    let message = world.survey("c").findings.remove(0).problem.message;
    assert!(
        message.contains("4 in all") && message.ends_with("configmapcopy/c trimtab.dev/approve-generation=1"),
        "{message}"
    );

    world.remove_config_map("dev/z");
    assert_eq!(unwanted(&world, "c"), ["a/z", "b/z"]);
    world.sync_with("c", APPROVED, TYPO, "");
    assert_eq!((unwanted(&world, "c").len(), world.findings("c")), (4, vec![]));
}

#[test]
fn misspelt_selector_is_held_even_if_another_destination_matches() {
    for edit in [
        format!("{TYPO}, targetNamespace: other"),
        format!("{TYPO}, namespacePatterns: ['oth*']"),
        "sourceNamespace: dev, targetNamespace: other, namespacePatterns: ['taem-*']".into(),
        format!("{TO_TEAMS}, targetNamespace: other, excludeNamespaces: [a, b]"),
    ] {
        let world = copied();
        world.sync("c", &edit);
        assert_eq!((unwanted(&world, "c").len(), world.targets("c").len()), (0, 2), "{edit}");
        let message = world.survey("c").findings.remove(0).problem.message;
        assert!(message.starts_with("namespaceSelector or namespacePatterns matched nothing"), "{message}");
    }
}

#[test]
fn pattern_for_namespaces_that_are_yet_to_come_holds_no_later_removal() {
    let world = copied();
    world.sync("c", &format!("{TO_TEAMS}, namespacePatterns: ['future-*']"));
    assert_eq!(world.findings("c").len(), 0);
    world.namespace("a", "");
    assert_eq!(unwanted(&world, "c"), ["a/x", "a/z"]);
}

#[test]
fn move_to_another_destination_and_relabelling_the_last_one_act_at_once() {
    let world = copied();
    world.namespace("a", "");
    world.namespace("b", "");
    assert_eq!(unwanted(&world, "c").len(), 4);
    world.sync("c", "sourceNamespace: dev, targetNamespace: other");
    assert_eq!(unwanted(&world, "c").len(), 4);
}

#[test]
fn past_max_removals_new_targets_are_still_served() {
    let world = copied();
    for (limit, removed) in [("1", 0), ("49%", 0), ("2", 2), ("50%", 2)] {
        world.sync("c", &format!("sourceNamespace: dev, targetNamespaces: [a, other], maxRemovals: {limit}"));
        assert_eq!((unwanted(&world, "c").len(), world.step("other/x")), (removed, "fill for c".into()), "{limit}");
    }
}

#[test]
fn past_max_matched_only_the_namespaces_that_were_served_are() {
    let world = copied();
    world.sync("c", "sourceNamespace: dev, namespaceSelector: {}, maxMatched: 50%");
    assert_eq!((world.findings("c"), world.step("other/x")), (vec!["TooManyMatches /".into()], "leave".into()));
    ["a/x", "a/z"].iter().for_each(|copy| world.remove_config_map(copy));
    assert_eq!(world.step("a/x"), "fill for c");
}

#[test]
fn edit_past_max_matched_removes_nothing() {
    let world = copied();
    world.namespace("another", "");
    world.sync("c", "sourceNamespace: dev, targetNamespaces: [other, another], maxMatched: 1");
    assert_eq!((unwanted(&world, "c"), world.findings("c")), (vec![], vec!["TooManyMatches /".into()]));
}

#[test]
fn paused_sync_writes_and_removes_nothing() {
    let world = copied();
    world.sync("c", "sourceNamespace: dev, targetNamespace: other, paused: true");
    world.remove_config_map("dev/z");
    assert_eq!(["a/x", "a/z", "other/x"].map(|target| world.step(target)), ["leave"; 3]);
    assert_eq!(world.findings("c"), ["Paused /"]);
}

#[test]
fn copies_wait_for_their_sources_in_a_namespace_that_was_created_again() {
    let world = copied();
    ["dev/x", "dev/z"].iter().for_each(|source| world.remove_config_map(source));
    world.namespace("dev", "uid: another");
    assert_eq!((unwanted(&world, "c"), world.findings("c").len()), (vec![], 2));
    world.config_map("dev/x", "");
    assert_eq!((unwanted(&world, "c"), world.findings("c")), (vec![], vec!["SourceMissing dev/z".into()]));
    world.remove_config_map("dev/x");
    assert_eq!(unwanted(&world, "c"), ["a/x", "b/x"]);
}

#[test]
fn withdrawn_consent_removes_a_copy_whatever_state_its_sync_is_in() {
    let spec = "sourceNamespace: dev, configMapName: x, destinationNamespace: to";
    for edit in [format!("{spec}, paused: true"), format!("{spec}, typo: 1"), spec.replace("x,", "typo,")] {
        for (share_with, accept_from, step) in
            [("team", "team", "leave"), ("none", "team", "delete"), ("team", "none", "delete")]
        {
            let world = World::new(&["team", "dev"]);
            world.config_map("dev/x", &format!("annotations: {{trimtab.dev/share-with: {share_with}}}"));
            world.namespace("to", &format!("annotations: {{trimtab.dev/accept-from: {accept_from}}}"));
            world.copy("to/x", "team/s", "dev/x");
            world.sync("team/s", &edit);
            assert_eq!(world.step("to/x"), step, "{edit}");
        }
    }
}

#[test]
fn neither_a_spec_nor_a_forged_mark_tells_a_tenant_whether_a_namespace_exists() {
    for (metadata, marked_source) in [("", "team/x"), (APPROVED, "team/x"), ("", "private/x"), (APPROVED, "private/x")]
    {
        let world = World::new(&["team", "private"]);
        world.config_map("team/x", "");
        world.copy("team/z", "team/s", marked_source);
        let spec = "sourceNamespace: private, configMapName: x, destinationNamespace: team, destinationName: z";
        let seen = || {
            world.sync_with("team/s", metadata, spec, "");
            let survey = world.survey("team/s");
            (survey.findings, survey.unwanted, survey.copied_from)
        };
        let while_it_exists = seen();
        world.remove_namespace("private");
        assert_eq!(seen(), while_it_exists, "{metadata} {marked_source}");
    }
}

#[test]
fn tenants_copy_outlives_the_namespace_that_shared_its_source_also_after_an_upgrade() {
    let spec = "sourceNamespace: dev, configMapName: x, destinationNamespace: team";
    for status in ["observedGeneration: 1, copiedFrom: dev/uid", "observedGeneration: 1"] {
        let world = World::new(&["team"]);
        world.copy("team/x", "team/s", "dev/x");
        world.sync_with("team/s", "", spec, status);
        assert_eq!(
            (world.step("team/x"), world.findings("team/s")),
            ("leave".into(), vec!["SourceMissing dev/".into()])
        );
    }
}
