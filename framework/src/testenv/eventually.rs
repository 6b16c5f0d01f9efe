use std::panic::Location;
use std::time::Duration;

use tokio::time::{sleep, timeout};

/// Only a failing test waits this long, so it can be generous to a busy machine.
const DEADLINE: Duration = Duration::from_secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Polls `probe` until it returns `Some`, and returns that value. Use it in place of a sleep.
///
/// `what` describes what is awaited, for the panic message. The pause between calls grows from 5 ms to 100 ms.
///
/// ```
/// # #[tokio::main] async fn main() {
/// let task = tokio::spawn(async {});
/// trimtab::testenv::eventually("the task's end", || async { task.is_finished().then_some(()) }).await;
/// # }
/// ```
///
/// # Panics
/// If there is no value after 90 seconds. The message gives `what` and the caller's location.
#[track_caller]
pub fn eventually<T, F>(what: &str, mut probe: impl FnMut() -> F) -> impl Future<Output = T>
where
    F: Future<Output = Option<T>>,
{
    let caller = Location::caller();
    async move {
        let poll = async {
            let mut pause = FIRST_PAUSE;
            loop {
                if let Some(value) = probe().await {
                    return value;
                }
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        };
        timeout(DEADLINE, poll).await.unwrap_or_else(|_| panic!("waited {DEADLINE:?} in vain at {caller} for: {what}"))
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::eventually;

    #[tokio::test(start_paused = true)]
    async fn returns_the_first_value() {
        let mut answers = [None, None, Some(3), Some(4)].into_iter();
        assert_eq!(eventually("a number", || ready(answers.next().flatten())).await, 3);
    }

    #[tokio::test(start_paused = true)]
    #[should_panic(expected = "for: an answer")]
    async fn probe_that_hangs_fails_with_what_was_awaited() {
        eventually("an answer", pending::<Option<()>>).await;
    }
}
