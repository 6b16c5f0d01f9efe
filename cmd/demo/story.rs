//! What the demo prints. A step is printed as done only after its claim has been checked.

use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::builder::styling::{AnsiColor, Style};
use tokio::time::{Instant, sleep, timeout};
use trimtab::testenv::TestEnv;

const REPAIR_WITHIN: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(2);
/// The widths of a step's two columns, which with the time make 80.
const ACTION: usize = 35;
const EFFECT: usize = 30;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const BAD: Style = AnsiColor::Red.on_default().bold();

#[derive(Default)]
pub(super) struct Story {
    checked: AtomicUsize,
}

impl Story {
    pub(super) fn scene(&self, title: &str, premise: &str) {
        say(&format!("\n{BOLD}{title}{BOLD:#}: {premise}"));
    }

    /// Does `act`, then waits until `holds`. The time shown runs from the end of the one to the other.
    pub(super) async fn step<T, E: Into<anyhow::Error>>(
        &self,
        (action, effect): (&str, &str),
        act: impl Future<Output = Result<T, E>>,
        holds: impl AsyncFn() -> anyhow::Result<bool>,
    ) -> anyhow::Result<()> {
        let attempt = async {
            act.await.map_err(Into::into)?;
            let began = Instant::now();
            while !holds().await? {
                sleep(POLL).await;
            }
            anyhow::Ok(began.elapsed())
        };
        let outcome = timeout(REPAIR_WITHIN, attempt).await;
        if let Ok(Ok(took)) = outcome {
            self.checked.fetch_add(1, Ordering::Relaxed);
            self.done(action, effect, took);
            return Ok(());
        }
        say(&format!("  {BAD}✗{BAD:#} {action:ACTION$} {DIM}→{DIM:#} {effect:EFFECT$} {BAD}failed{BAD:#}"));
        match outcome {
            Ok(outcome) => outcome.map(drop).with_context(|| format!("the step \"{action}\" failed")),
            Err(_) => bail!(
                "\"{action}\" did not lead to \"{effect}\" within {REPAIR_WITHIN:?}; RUST_LOG=debug shows the operator's log"
            ),
        }
    }

    pub(super) fn done(&self, action: &str, effect: &str, took: Duration) {
        let took = match took.as_millis() {
            millis @ ..1000 => format!("{millis} ms"),
            _ => format!("{:.1} s", took.as_secs_f64()),
        };
        say(&format!("  {GOOD}✓{GOOD:#} {action:ACTION$} {DIM}→{DIM:#} {effect:EFFECT$} {DIM}{took:>7}{DIM:#}"));
    }

    pub(super) fn end(&self) {
        let checked = self.checked.load(Ordering::Relaxed);
        say(&format!("\n{BOLD}All {checked} steps held{BOLD:#}, each checked by reading its result back."));
    }

    pub(super) fn aside(&self, text: &str) {
        say(&format!("{DIM}{text}{DIM:#}"));
    }

    /// Prints lines that can be pasted into a shell as they are.
    pub(super) fn invite(&self, env: &TestEnv, inspector: SocketAddr, commands: &[(&str, &str)]) {
        say("\nThe cluster and the operator are still up. In another terminal:\n");
        say(&format!("  export KUBECONFIG={}", quoted(env.kubeconfig())));
        if let Some(folder) = env.kubectl().and_then(Path::parent) {
            say(&format!("  export PATH={}:\"$PATH\"", quoted(folder)));
        }
        for (purpose, arguments) in commands {
            say(&format!("\n  {DIM}# {purpose}{DIM:#}"));
            arguments.lines().for_each(|arguments| say(&format!("  kubectl {arguments}")));
        }
        say(&format!("\nThe inspector shows what is broken, and why: {BOLD}http://{inspector}/{BOLD:#}"));
        say("\nCtrl-C stops everything and removes the cluster.");
    }
}

fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    if path.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c)) {
        return path.into_owned();
    }
    format!("'{}'", path.replace('\'', r"'\''"))
}

/// Colours are dropped unless the output is a terminal. With no reader left the demo goes on, for its exit status.
fn say(line: &str) {
    if cfg!(test) {
        println!("{line}");
    } else {
        let _ = writeln!(anstream::stdout(), "{line}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn step_whose_repair_never_comes_fails_the_demo() {
        let story = Story::default();
        let outcome = story.step(("Break it", "it is fixed"), async { anyhow::Ok(()) }, async || Ok(false)).await;
        assert!(outcome.unwrap_err().to_string().starts_with("\"Break it\" did not lead to \"it is fixed\""));
    }

    #[tokio::test]
    async fn step_whose_damage_is_refused_fails_the_demo() {
        let story = Story::default();
        let refused = async { Err::<(), _>(anyhow::anyhow!("refused")) };
        assert!(story.step(("Break it", "it is fixed"), refused, async || Ok(true)).await.is_err());
    }
}
