//! `trimtab crds`.

use crate::flags::Controllers;
use crate::stdout;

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
    stdout::print(&yaml)
}
