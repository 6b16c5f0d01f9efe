//! The DeltaFIFO, in front of a store that holds every key. Popped batches are counted and dropped.
//!
//! | Benchmark | Per key |
//! |---|---|
//! | `push-pop-1` | One update, popped at once, as when the informer keeps up. |
//! | `push-pop-100` | One update, popped in a batch of 100, as in a burst. |
//! | `replace` | Its share of a relist from which every tenth object is gone, and of the pop. |

use criterion::Criterion;
use tokio::runtime::Builder;
use trimtab::delta_fifo::{Delta, DeltaFifo};
use trimtab::store::Writer;

use crate::workload::{fill, for_each_size, objects};

pub(crate) fn run(criterion: &mut Criterion) {
    let runtime = Builder::new_current_thread().build().unwrap();
    for_each_size(criterion, "delta-fifo", |group, keys| {
        let objects = objects(keys, 0);
        let writer = Writer::new();
        fill(&writer, keys, &objects);
        let fifo = DeltaFifo::new(writer.store());

        for batch_size in [1, 100] {
            let round = async || {
                for burst in objects.chunks(batch_size) {
                    for object in burst {
                        fifo.push(Delta::Updated(object.clone())).await;
                    }
                    assert_eq!(fifo.pop(|batch| batch.keys.len()).await, burst.len());
                }
            };
            group
                .bench_function(format!("push-pop-{batch_size}"), |bencher| bencher.iter(|| runtime.block_on(round())));
        }

        group.bench_function("replace", |bencher| {
            bencher.iter(|| {
                fifo.replace(objects.chunks(10).flat_map(|ten| &ten[1..]).cloned(), "1");
                assert_eq!(runtime.block_on(fifo.pop(|batch| batch.keys.len())), keys.len());
            });
        });
    });
}
