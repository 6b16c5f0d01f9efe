//! The metrics of the process itself.

use prometheus::{IntGauge, Opts, Registry};

pub(crate) fn register(registry: &Registry) -> prometheus::Result<()> {
    let options = Opts::new("trimtab_build_info", "Always 1. The label names the version.");
    let build = IntGauge::with_opts(options.const_label("version", env!("CARGO_PKG_VERSION")))?;
    build.set(1);
    #[cfg(target_os = "linux")]
    registry.register(Box::new(prometheus::process_collector::ProcessCollector::for_self()))?;
    registry.register(Box::new(build))
}
