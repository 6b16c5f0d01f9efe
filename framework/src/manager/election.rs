//! The manager's part in an election.

use tokio_util::sync::CancellationToken;

use super::TaskError;
use crate::{controller::Signals, leader::Elector};

/// Campaigns, cancels `elected` on winning, and renews until `stop`, which comes after the leader's work has ended.
/// If the lease is lost, that `work` gets no grace period.
pub(super) async fn take_part(
    mut elector: Elector,
    elected: CancellationToken,
    work: [Signals; 2],
    stop: CancellationToken,
) -> Result<(), TaskError> {
    let lost = async {
        // A standby that is stopping has no use for the lease.
        if work[0].stop.run_until_cancelled(elector.acquire()).await.is_none() {
            return std::future::pending().await;
        }
        elected.cancel();
        elector.hold().await
    };
    let Some(lost) = stop.run_until_cancelled(lost).await else {
        elector.release().await;
        return Ok(());
    };
    for Signals { stop, abort } in work {
        stop.cancel();
        abort.cancel();
    }
    Err(lost.into())
}
