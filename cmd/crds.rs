//! `trimtab crds`.

use std::io::{self, ErrorKind, Write};

use anyhow::Context;

use crate::flags::Controllers;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    controllers: Controllers,
}

pub(crate) fn print(args: &Args) -> anyhow::Result<()> {
    let mut yaml = String::new();
    for crd in args.controllers.chosen().flat_map(|controller| controller.crds()) {
        yaml += "---\n";
        yaml += &serde_saphyr::to_string(&crd)?;
    }
    let mut stdout = io::stdout().lock();
    match stdout.write_all(yaml.as_bytes()).and_then(|()| stdout.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}
