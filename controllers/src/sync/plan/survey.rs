//! Which targets one sync wants, and which copies it lets go. No I/O and no clock.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use trimtab::{Object, ObjectKey};

use super::finding::{Finding, Reason};
use super::removal::{Fate, fate};
use super::stance::{is_live, takes};
use crate::brake::{Hold, Impact};
use crate::sync::api::SyncStatus;
use crate::sync::caches::memory::Memory;
use crate::sync::caches::metadata::SyncedMeta;
use crate::sync::caches::{Caches, NamespaceMeta};
use crate::sync::spec::SyncView;
use crate::sync::spec::marks::{self, ACCEPT_FROM, SHARE_WITH};
use crate::sync::spec::rule::{Rule, Sources};

/// Each target of each sync takes memory, even if it is in conflict and so has no copy. This bounds that for a tenant.
const MAX_TARGETS_OF_TENANT: usize = 20_000;

/// All that one sync wants.
#[derive(Default)]
pub(crate) struct Survey {
    pub sources: Vec<Arc<SyncedMeta>>,
    pub targets: Vec<WantedCopy>,
    /// The number of further targets that cannot be filled, as in named namespaces that do not exist.
    pub unfillable: usize,
    /// See [`Rule::has_unmatched_selector`].
    pub has_unmatched_selector: bool,
    /// The copies that it owns and no longer wants.
    pub unwanted: Vec<ObjectKey>,
    pub findings: Vec<Finding>,
    pub copied_from: Option<String>,
    pub accepted_spec: Option<String>,
}

impl Survey {
    /// The survey of a sync that may fill nothing. Its sources and targets still count in its status.
    pub(crate) fn held_up_by(self, finding: Finding) -> Self {
        let unfillable = self.unfillable + self.targets.len();
        Self { targets: Vec::new(), unfillable, findings: vec![finding], ..self }
    }
}

pub(crate) struct WantedCopy {
    pub key: ObjectKey,
    /// A position in [`Survey::sources`].
    pub source: usize,
    pub namespace: Arc<NamespaceMeta>,
}

/// Also gives what to [remember](Caches::remember) before any of the targets is decided.
pub(crate) fn survey(caches: &Caches, sync: &Arc<SyncView>) -> (Survey, Memory) {
    let mut memory = Memory::of(sync, caches.memory(&sync.key()).as_deref());
    let copies = Vec::from_iter(caches.copies_of(&sync.key()).iter().filter_map(|key| caches.object(key)));
    memory.is_crowded_out = false;
    let mut survey = Survey::default();
    match &sync.rule {
        _ if sync.is_deleting() => {}
        Err(error) => survey.findings.push(Finding::new(Reason::Invalid, "", "", &error.to_string())),
        Ok(rule) => {
            migrate_status(caches, sync, rule, &copies, &mut memory);
            survey = wanted(caches, sync, rule, &memory);
            if rule.paused {
                survey = survey.held_up_by(Finding::new(
                    Reason::Paused,
                    "",
                    "",
                    "nothing is changed while spec.paused is set",
                ));
            }
        }
    }
    let rule = sync.active_rule().filter(|_| !sync.is_deleting());
    let matches_something = !survey.targets.is_empty();
    if let Some(rule) = rule {
        limit_matches(caches, sync, rule, &copies, &mut memory, &mut survey);
        survey = limit_tenant(caches, sync, &mut memory, survey);
    }
    memory.targets = survey.targets.len();

    let wanted: HashSet<_> = survey.targets.iter().map(|target| &target.key).collect();
    let others = copies.iter().filter(|copy| !wanted.contains(&copy.key()));
    let fates = Vec::from_iter(others.map(|copy| (copy, fate(caches, sync, &memory, &**copy))));
    if let Some(rule) = rule {
        let removals = fates.iter().filter(|(_, fate)| matches!(fate, Fate::Unwanted(_))).count();
        let impact = Impact {
            matches_something,
            has_unmatched_selector: survey.has_unmatched_selector,
            matches_too_much: memory.limited_to.is_some(),
            holdings: copies.len(),
            removals,
        };
        let hold = memory.brake.judge(rule.limits, impact);
        survey.findings.extend(hold.map(|hold| held(caches, sync, &memory, Reason::RemovalHeld, hold)));
        let awaiting = fates.iter().filter(|(_, fate)| matches!(fate, Fate::AwaitsSource));
        let awaited = awaiting.filter_map(|(copy, _)| marks::source(&***copy)).collect();
        follow_sources(caches, rule, &awaited, &mut memory, &mut survey);
    }
    survey.unwanted = fates.into_iter().filter_map(|(copy, fate)| fate.grounds(&memory).map(|_| copy.key())).collect();
    survey.copied_from.clone_from(&memory.copied_from);
    survey.accepted_spec = memory.brake.accepted_spec();
    (survey, memory)
}

fn wanted(caches: &Caches, sync: &SyncView, rule: &Rule, memory: &Memory) -> Survey {
    let mut survey = Survey::default();
    survey.sources = sources(caches, sync, rule, memory, &mut survey.findings);
    let (namespaces, missing) = destinations(caches, sync, rule, &mut survey.findings);
    survey.unfillable = missing * survey.sources.len();
    survey.has_unmatched_selector = rule.has_unmatched_selector(&namespaces);
    for (index, source) in survey.sources.iter().enumerate() {
        let (name, itself) = (rule.copy_name(source.name()), source.key());
        let targets = namespaces.iter().map(|namespace| WantedCopy {
            key: ObjectKey::namespaced(namespace.name(), name),
            source: index,
            namespace: namespace.clone(),
        });
        survey.targets.extend(targets.filter(|target| target.key != itself));
    }
    survey
}

/// Past `maxMatched`, keeps only the targets in namespaces that the sync already serves.
fn limit_matches(
    caches: &Caches,
    sync: &SyncView,
    rule: &Rule,
    copies: &[Arc<SyncedMeta>],
    memory: &mut Memory,
    survey: &mut Survey,
) {
    let served = memory.limited_to.take();
    if rule.limits.matched.is_none() {
        return;
    }
    let matched: HashSet<_> = survey.targets.iter().map(|target| target.namespace.name()).collect();
    let total = caches.namespaces().iter().filter(|namespace| !namespace.is_deleting()).count();
    let Some(hold) = memory.brake.judge_matches(rule.limits, matched.len(), total) else { return };
    // A namespace stays on the list when its copy is deleted, so that the copy is repaired.
    let mut served = served.unwrap_or_default();
    served.extend(copies.iter().filter_map(|copy| copy.namespace().map(String::from)));
    survey.unfillable += survey.targets.extract_if(.., |target| !served.contains(target.namespace.name())).count();
    survey.findings.push(held(caches, sync, memory, Reason::TooManyMatches, hold));
    memory.limited_to = Some(served);
}

/// Freezes a sync that would take its tenant past [`MAX_TARGETS_OF_TENANT`].
fn limit_tenant(caches: &Caches, sync: &SyncView, memory: &mut Memory, survey: Survey) -> Survey {
    let count = survey.targets.len();
    if count == 0
        || caches.tenant(sync).is_none()
        || caches.targets_of_neighbours(sync) + count <= MAX_TARGETS_OF_TENANT
    {
        return survey;
    }
    (memory.limited_to, memory.is_crowded_out) = (Some(BTreeSet::new()), true);
    let message = format!(
        "with its {count} targets, the syncs of this namespace would have over {MAX_TARGETS_OF_TENANT}; narrow or delete some"
    );
    survey.held_up_by(Finding::new(Reason::TooManyMatches, "", "", &message))
}

fn held(caches: &Caches, sync: &SyncView, memory: &Memory, reason: Reason, hold: Hold) -> Finding {
    Finding::unclipped(
        reason,
        memory.brake.explain(hold, "its copies", &caches.family.kind_of(&sync.key()), &sync.key()),
    )
}

/// Notes from which namespace the copies come. One that was created again counts only once no source is `awaited`.
fn follow_sources(
    caches: &Caches,
    rule: &Rule,
    awaited: &BTreeSet<ObjectKey>,
    memory: &mut Memory,
    survey: &mut Survey,
) {
    let name = &rule.source_namespace;
    let Some(namespace) = caches.namespace(name).filter(|namespace| !namespace.is_deleting()) else { return };
    if !awaited.is_empty() {
        memory.returned.extend(survey.sources.iter().map(|source| (namespace.uid().to_owned(), source.key())));
        let message = "the namespace was created again; the copies stay until this source returns, or you delete them";
        survey.findings.retain(|finding| finding.problem.namespace != *name || finding.problem.name.is_empty());
        survey
            .findings
            .extend(awaited.iter().map(|source| Finding::new(Reason::SourceMissing, name, source.name(), message)));
    } else if !survey.sources.is_empty() {
        (memory.copied_from, memory.returned) = (Some(format!("{name}/{}", namespace.uid())), BTreeSet::new());
    }
}

/// A status of release 0.1 has no `copiedFrom`. The copies that it reported on came from the spec's source namespace.
fn migrate_status(caches: &Caches, sync: &SyncView, rule: &Rule, copies: &[Arc<SyncedMeta>], memory: &mut Memory) {
    let name = &rule.source_namespace;
    let is_from_there =
        |copy: &Arc<SyncedMeta>| marks::source(&**copy).is_some_and(|source| source.namespace() == Some(name));
    let is_released =
        |status: &SyncStatus| status.observed_generation == sync.generation() && status.copied_from.is_none();
    if memory.copied_from.is_none() && sync.status.as_ref().is_some_and(is_released) && copies.iter().any(is_from_there)
    {
        memory.copied_from = Some(format!("{name}/{}", caches.namespace(name).as_deref().map_or("", Object::uid)));
    }
}

fn sources(
    caches: &Caches,
    sync: &SyncView,
    rule: &Rule,
    memory: &Memory,
    findings: &mut Vec<Finding>,
) -> Vec<Arc<SyncedMeta>> {
    let namespace = rule.source_namespace.as_str();
    let outsider = caches.needs_sharing(sync, namespace);
    let present = is_live(caches, namespace);
    let gone = || {
        let message = format!("namespace {namespace} is missing or terminating; existing copies are kept");
        Finding::new(Reason::SourceMissing, namespace, "", &message)
    };
    let Sources::Named { source: name, .. } = &rule.sources else {
        if !present {
            // An outsider who was never given anything does not learn which namespaces exist.
            findings.extend((outsider.is_none() || memory.known_uid(namespace).is_some()).then(gone));
            return Vec::new();
        }
        let mut sources = caches.objects_in(namespace);
        sources.retain(|source| takes(caches, sync, rule, &**source));
        return sources;
    };
    let source = caches.object(&ObjectKey::namespaced(namespace, name));
    let source = source.filter(|source| caches.may_read(sync, &**source));
    let finding = |reason, message: &str| Finding::new(reason, namespace, name, message);
    findings.push(match (source, outsider) {
        _ if !present && memory.known_uid(namespace).is_some() => gone(),
        (None, Some(tenant)) => {
            finding(Reason::NotPermitted, &format!("the source needs the annotation {SHARE_WITH}: {tenant}"))
        }
        _ if !present => gone(),
        (None, None) => finding(Reason::SourceMissing, "the source does not exist"),
        (Some(source), _) if marks::is_derived(&*source) => {
            finding(Reason::SourceIsCopy, "the source is a copy, or is marked for adoption; copy the original instead")
        }
        (Some(source), _) => return vec![source],
    });
    Vec::new()
}

/// The namespaces to write to, and the number of named ones that do not exist.
fn destinations(
    caches: &Caches,
    sync: &SyncView,
    rule: &Rule,
    findings: &mut Vec<Finding>,
) -> (Vec<Arc<NamespaceMeta>>, usize) {
    let (mut namespaces, mut missing) = (Vec::new(), 0);
    for name in &rule.named_namespaces {
        let namespace = caches.namespace(name).filter(|namespace| caches.may_write(sync, namespace));
        match (namespace, caches.tenant(sync).filter(|tenant| tenant != name)) {
            (Some(namespace), _) => namespaces.push(namespace),
            (None, Some(tenant)) => {
                let message = format!("the namespace needs the annotation {ACCEPT_FROM}: {tenant}");
                findings.push(Finding::new(Reason::NotPermitted, name, "", &message));
            }
            (None, None) => {
                missing += 1;
                findings.push(Finding::new(Reason::NamespaceMissing, name, "", "the namespace does not exist"));
            }
        }
    }
    if rule.selects_namespaces() {
        let others =
            caches.namespaces().into_iter().filter(|namespace| !rule.named_namespaces.contains(namespace.name()));
        namespaces.extend(others.filter(|namespace| rule.reaches(&**namespace) && caches.may_write(sync, namespace)));
    }
    namespaces.retain(|namespace| !namespace.is_deleting());
    (namespaces, missing)
}
