//! `--fail-on`: what in a plan stops a pipeline.

use clap::ValueEnum;
use trimtab_controllers::preview::{Action, Effect, Item, NoteKind};

use super::escape;
use super::report::{Change, Report, Resource, first_of, place};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Gate {
    /// An object is deleted, or a copy loses a key
    Remove,
    /// A label, annotation, taint or backend is removed or restored, or a copy is no longer maintained
    Release,
    /// What a resource asks for belongs to another resource or object
    Conflict,
    /// A selector matches nothing
    NoMatch,
    /// Part of a resource is not applied, such as a withheld rule or a held removal
    Withheld,
    /// A resource names something that does not exist
    Dangling,
}

/// The error of a valid plan that a gate stops. Its exit status is 3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Stopped(String);

impl Gate {
    /// Whether anything but a cluster can make it stop a plan.
    pub(super) fn works_offline(self) -> bool {
        self == Self::Withheld
    }

    pub(super) fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    fn findings(self, resource: &Resource, only_new: bool) -> Vec<String> {
        let title = |change: &Change| format!("{} {}", change.kind, place(change.namespace.as_deref(), &change.name));
        let items = |counts: fn(&Item) -> bool| {
            let all = resource.changes.iter().flat_map(|change| change.items.iter().map(move |item| (change, item)));
            all.filter(move |(_, item)| counts(item))
                .map(move |(change, item)| format!("{} {} of {}", item.part, item.key, title(change)))
        };
        let kind = match self {
            Self::Remove => {
                let objects = resource.changes.iter().filter(|change| change.action == Action::Remove).map(title);
                let is_content =
                    |item: &Item| item.effect == Effect::Remove && ["key", "binary key", "object"].contains(&item.part);
                return objects.chain(items(is_content)).collect();
            }
            Self::Release => return items(|item| item.effect == Effect::Release).collect(),
            Self::Conflict => NoteKind::Conflict,
            Self::NoMatch => NoteKind::NoMatch,
            Self::Withheld => NoteKind::Withheld,
            Self::Dangling => NoteKind::Dangling,
        };
        let notes = resource.findings.iter().filter(|note| note.kind == kind && (note.is_new || !only_new));
        notes.map(|note| format!("{}: {}", resource.identity.title(), note.message)).collect()
    }
}

/// Names the first finding of each gate that has any. With `only_new`, a note that the cluster earns already is none.
pub(super) fn check(gates: &[Gate], report: &Report, only_new: bool) -> Result<(), Stopped> {
    let stop = |gate: &Gate| {
        let findings = report.resources.iter().flat_map(|resource| gate.findings(resource, only_new));
        Some(format!("--fail-on {}: {}", gate.name(), first_of(findings)?))
    };
    let stops = Vec::from_iter(gates.iter().filter_map(stop));
    if stops.is_empty() { Ok(()) } else { Err(Stopped(escape::line(&stops.join("; ")))) }
}
