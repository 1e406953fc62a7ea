//! Many runs at once, and which of them are worth having.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::report::Run;
use crate::core::number::DUST;

/// `map` on every core. The results come in the order of `items`.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let claim = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < items.len());
        std::iter::from_fn(claim).map(|index| (index, work(&items[index]))).collect::<Vec<_>>()
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(items.len());
    let mut results: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(worker)).collect();
        let join = |worker: thread::ScopedJoinHandle<'_, _>| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        workers.into_iter().flat_map(join).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// For each controller, in order of cost, the runs that none of its others beats on both cost and harm.
pub(crate) fn curves(runs: Vec<Run>) -> Vec<Run> {
    let mut kept: Vec<Run> = Vec::new();
    for (_, own) in &itertools::Itertools::chunk_by(runs.into_iter(), |run| run.name) {
        let mut own: Vec<_> = own.collect();
        own.sort_by(|a, b| {
            a.score.cost.total_cmp(&b.score.cost).then(a.score.harm().total_cmp(&b.score.harm()))
        });
        let mut least_harm = f64::INFINITY;
        for run in own {
            if run.score.harm() < least_harm * (1.0 - DUST) {
                least_harm = run.score.harm();
                kept.push(run);
            }
        }
    }
    kept
}
