//! Benchmarks of the pipeline's data structures: `cargo bench`, or `cargo bench -- queue` for one subject.
//!
//! One iteration handles every key once, so criterion's throughput is in keys per second.

mod bare_queue;
mod delta_fifo;
mod queue;
mod ratios;
mod store;
mod workload;

use std::time::Duration;

use criterion::Criterion;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(400))
        .measurement_time(Duration::from_secs(2))
        .sample_size(10)
        .nresamples(10_000)
        .configure_from_args();
    let ratios = queue::run(&mut criterion);
    delta_fifo::run(&mut criterion);
    store::run(&mut criterion);
    criterion.final_summary();
    ratios.print();
}
