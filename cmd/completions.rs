//! `trimtab completions`.

use clap::CommandFactory;
use trimtab::manager::cli;

use crate::Cli;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell to print the script for
    shell: clap_complete::Shell,
}

pub(crate) fn print(args: &Args) -> anyhow::Result<()> {
    // Given standard output itself, the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "trimtab", &mut script);
    cli::print(&String::from_utf8(script)?)
}
