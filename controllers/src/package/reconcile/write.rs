//! Writes one Package's objects, and only then prunes.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::Value;
use trimtab::controller::Context;
use trimtab::events::Reference;
use trimtab::write::{self, Failure, Fault};
use trimtab::{Object, ObjectKey};

use crate::package::caches::ownership::{may_prune, may_take};
use crate::package::caches::views::OutputView;
use crate::package::plan::object;
use crate::package::plan::pass::{PlannedWrite, Work};
use crate::package::spec::PackageView;
use crate::package::spec::output::Output;
use crate::package::status::retry_delay;

/// A namespace has one pass at a time, so a huge Package must leave room for its neighbours' repairs.
const WRITES_PER_PASS: usize = 50;

/// Why a Package's part of a pass was not completed.
#[derive(Clone, Debug)]
pub(crate) enum Halt {
    /// The pass rested on a state that has changed, or the Package has had its share of it. Another pass follows.
    Unfinished,
    /// Never empty.
    Failed(Vec<Failure>),
    /// The namespace could not be brought into the mesh or out of it.
    Namespace(Failure),
    /// A later version of the operator has written the namespace's record.
    NewerRecord(String),
}

/// Takes out of `work` what it gets done, and adds to `failures` what it does not. `was_right` has the fingerprints of
/// the objects that an earlier pass left right, so that to write one again is a repair.
///
/// A rejected object keeps no other from being written or pruned, unless that would open more than was declared.
pub(super) async fn apply(
    ctx: &Context<String>,
    package: &PackageView,
    work: &mut Work,
    was_right: &HashSet<u64>,
    failures: &mut Vec<Failure>,
) -> Result<(), Halt> {
    let (mut next, mut done) = (0, 0);
    while next < work.writes.len() {
        if work.must_wait(&work.writes[next]) {
            next += 1;
            continue;
        }
        let write = &mut work.writes[next];
        match send(ctx, package, write, was_right.contains(&write.fingerprint)).await {
            Ok(true) => {
                work.writes.remove(next);
                done += 1;
            }
            Ok(false) => return Err(Halt::Unfinished),
            Err(failure) if matches!(failure.fault(), Fault::PremiseFailed) => return Err(Halt::Unfinished),
            Err(failure) => {
                failures.push(failure);
                next += 1;
            }
        }
        if done == WRITES_PER_PASS {
            return Err(Halt::Unfinished);
        }
    }
    next = 0;
    while let Some((output, unwanted)) = work.prunes.get(next) {
        if work.must_stay(*output, unwanted.name()) {
            next += 1;
            continue;
        }
        match prune(ctx, package, *output, unwanted).await {
            Ok(()) => {
                work.prunes.remove(next);
                done += 1;
            }
            Err(failure) => {
                failures.push(failure);
                next += 1;
            }
        }
        if done == WRITES_PER_PASS {
            return Err(Halt::Unfinished);
        }
    }
    Ok(())
}

/// Returns false if someone else's object turns out to have the name.
async fn send(
    ctx: &Context<String>,
    package: &PackageView,
    write: &mut PlannedWrite,
    is_repair: bool,
) -> Result<bool, Failure> {
    let PlannedWrite { output, key, generated, fingerprint, existing, exists, is_in_force, .. } = write;
    let mut is_ours = true;
    let plan = |existing: Option<&OutputView>| {
        is_ours = existing.is_none_or(|existing| may_take(package, *output, existing));
        *exists = existing.is_some() && is_ours;
        *is_in_force =
            is_ours && existing.is_some_and(|existing| object::comparable_spec(generated, existing) == generated.spec);
        let write = is_ours.then(|| object::write(package, generated, existing))??;
        Some(write.repairing(Reference::to(package), is_repair))
    };
    let converge = ctx.converge(ctx.api_of(output.kind()), key, (*fingerprint, package.generation()));
    converge.backoff(retry_delay).run(existing.clone(), plan).await?;
    Ok(is_ours)
}

async fn prune(
    ctx: &Context<String>,
    package: &PackageView,
    output: Output,
    unwanted: &Arc<OutputView>,
) -> Result<(), Failure> {
    let plan = |existing: Option<&OutputView>| {
        existing.filter(|existing| may_prune(package, output, existing) && !existing.is_deleting())?;
        Some(write::Write::delete(&Value::Null).for_resource(Reference::to(package)))
    };
    let key: ObjectKey = unwanted.key();
    let converge = ctx.converge(ctx.api_of(output.kind()), &key, (package.uid(), package.generation()));
    converge.backoff(retry_delay).run(Some(unwanted.clone()), plan).await.map(drop)
}
