//! Writes one Package's objects, and only then prunes.

use std::hash::{BuildHasher, RandomState};

use kube_core::DynamicObject;
use serde_json::{Value, json};
use trimtab::Object;
use trimtab::client::{self, Patch};
use trimtab::contest::Contests;
use trimtab::controller::{Context, Error};

use super::object;
use super::observed::Existing;
use super::output::GENERATION_LABEL;
use super::pass::{Work, Write};
use super::plan::Output;

/// Why a part of a pass was not completed.
#[derive(Clone, Debug)]
pub(super) enum Failure {
    /// The cached Package is not the present one.
    Behind,
    /// Something changed since it was cached. That is no news for the status.
    Raced(client::Error),
    Refused(String),
    /// The Package has had its share of this pass.
    Unfinished,
}

/// A namespace has one pass at a time, so a huge Package must leave room for its neighbours' repairs.
const WRITES_PER_PASS: usize = 50;

impl Failure {
    pub(super) fn new(doing: &str, error: client::Error) -> Self {
        match error.code() {
            Some(409) => Self::Raced(error),
            _ if error.has_cause("NamespaceTerminating") => Self::Behind,
            _ => Self::Refused(format!("cannot {doing}: {error}")),
        }
    }

    pub(super) fn into_error(self) -> Error {
        match self {
            Self::Behind => Error::msg("the Package or its namespace changed during the pass"),
            Self::Unfinished => Error::msg("the Package has more to write"),
            Self::Raced(error) => error.into(),
            Self::Refused(message) => Error::msg(message),
        }
    }
}

/// The recent updates, by object and content. To make the same one over and over is to fight another writer.
#[derive(Default)]
pub(super) struct Repairs {
    contests: Contests<u64>,
    hasher: RandomState,
}

impl Repairs {
    /// Runs `update`, unless it has been undone so often that it must wait.
    pub(super) async fn pace<T>(
        &self,
        what: &str,
        content: Value,
        update: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let item = self.hasher.hash_one((what, content.to_string()));
        if self.contests.wait(&item).is_some() {
            return Err(Failure::Refused(format!("another writer keeps changing {what}, so its repairs are slowed")));
        }
        update.await.inspect(|_| self.contests.repaired(item))
    }
}

/// A refused object keeps no other from being written, unless that would open more than was declared.
pub(super) async fn apply(ctx: &Context<String>, repairs: &Repairs, work: &Work) -> Result<(), Failure> {
    let (mut result, mut lacks_a_twin) = (Ok(()), false);
    let mut written = 0;
    for write in &work.writes {
        if written == WRITES_PER_PASS {
            return Err(Failure::Unfinished);
        }
        if lacks_a_twin && (write.needs_twin() || write.output == Output::VirtualService) {
            continue;
        }
        if let Err(failure) = send(ctx, repairs, write).await {
            lacks_a_twin |= write.output == Output::AuthorizationPolicy;
            result = result.and(Err(failure));
        } else {
            written += 1;
        }
    }
    result?;
    for (output, unwanted) in work.prunes.iter().take(WRITES_PER_PASS) {
        let (kind, name) = (output.kind(), unwanted.name());
        let deleted = ctx.api_of::<Existing>(kind.clone()).delete_unchanged(&**unwanted).await;
        deleted.map_err(|error| Failure::new(&format!("delete {} {name}", kind.kind()), error))?;
        tracing::info!(kind = kind.kind(), name, "deleted an object");
    }
    if work.prunes.len() > WRITES_PER_PASS { Err(Failure::Unfinished) } else { Ok(()) }
}

async fn send(ctx: &Context<String>, repairs: &Repairs, write: &Write) -> Result<(), Failure> {
    let Write { output, key, existing, wanted } = write;
    let kind = output.kind();
    let (api, what) = (ctx.api_of::<DynamicObject>(kind.clone()), format!("{} {}", kind.kind(), key.name()));
    let stored = match existing {
        Some(existing) => {
            let update = async {
                match api.patch(key, Patch::json(object::patch(existing, wanted))).await {
                    Err(error) if error.is_not_found() => Err(Failure::Raced(error)),
                    stored => stored.map_err(|error| Failure::new(&format!("update {what}"), error)),
                }
            };
            let content = json!([existing.uid(), wanted["metadata"]["labels"][GENERATION_LABEL], wanted["spec"]]);
            repairs.pace(&what, content, update).await
        }
        None => {
            let object = serde_json::from_value(wanted.clone()).map_err(|error| Failure::Refused(error.to_string()))?;
            api.create(&object).await.map_err(|error| Failure::new(&format!("create {what}"), error))
        }
    }?;
    tracing::debug!(kind = kind.kind(), name = key.name(), "wrote an object");
    if stored.data["spec"] != wanted["spec"] {
        return Err(Failure::Refused(format!(
            "the server stores {what} altered; check its CRD and mutating admission"
        )));
    }
    Ok(())
}
