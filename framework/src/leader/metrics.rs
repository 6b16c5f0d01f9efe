use prometheus::{IntCounter, IntGauge, Opts, Registry};

pub(crate) struct Metrics {
    pub(super) leading: IntGauge,
    pub(super) slow_renewals: IntCounter,
}

impl Metrics {
    pub(crate) fn new(registry: &Registry, lease: &str) -> prometheus::Result<Self> {
        let options = |name, help| Opts::new(name, help).const_label("name", lease);
        let leading = IntGauge::with_opts(options("leader_election_master_status", "1 while this replica leads."))?;
        let slow = options("leader_election_slowpath_total", "Renewals that had to read the Lease first.");
        let slow_renewals = IntCounter::with_opts(slow)?;
        registry.register(Box::new(leading.clone()))?;
        registry.register(Box::new(slow_renewals.clone()))?;
        Ok(Self { leading, slow_renewals })
    }
}
