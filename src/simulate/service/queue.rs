//! A first-in, first-out queue whose items flow like a liquid, so that a run's work does not
//! depend on how many there are.

use std::collections::VecDeque;

use crate::simulate::waits::Waits;

/// Items that arrived at one rate. Times are seconds.
#[derive(Debug)]
struct Batch {
    /// When the first that is still waiting arrived.
    since: f64,
    rate: f64,
    amount: f64,
    /// The part of the period that it came in, if that is scored.
    part: Option<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Queue {
    batches: VecDeque<Batch>,
    backlog: f64,
    waits: Waits,
}

impl Queue {
    pub(crate) fn backlog(&self) -> f64 {
        self.backlog
    }

    /// From `from` to `to`, items come at the rate `arriving` and can be taken at the rate `serving`.
    pub(crate) fn flow(&mut self, from: f64, to: f64, arriving: f64, serving: f64, part: Option<usize>) {
        let amount = arriving * (to - from);
        if amount > 0.0 {
            self.batches.push_back(Batch { since: from, rate: arriving, amount, part });
        }
        self.backlog += amount;
        let mut now = from;
        while let Some(batch) = self.batches.front_mut().filter(|_| serving > 0.0 && now < to) {
            let room = serving * (to - now);
            // Without the tolerance, rounding leaves a speck of backlog that keeps a worker.
            let taken = if batch.amount <= room * (1.0 + 1e-9) { batch.amount } else { room };
            let first = (now - batch.since).max(0.0);
            let last = first + taken / serving - taken / batch.rate;
            // Where the workers catch up with the arrivals, the rest wait no time.
            let waiting = if last < 0.0 { taken * first / (first - last) } else { taken };
            if let Some(part) = batch.part {
                self.waits.add(part, waiting, first, last.max(0.0));
                self.waits.add(part, taken - waiting, 0.0, 0.0);
            }
            self.backlog -= taken;
            if taken < batch.amount {
                (batch.since, batch.amount) = (batch.since + taken / batch.rate, batch.amount - taken);
                break;
            }
            now += taken / serving;
            self.batches.pop_front();
        }
        self.backlog = if self.batches.is_empty() { 0.0 } else { self.backlog.max(0.0) };
    }

    /// Items still waiting at `end` count with their wait so far.
    pub(crate) fn finish(mut self, end: f64) -> Waits {
        for batch in &self.batches {
            let Some(part) = batch.part else { continue };
            let first = end - batch.since;
            self.waits.add(part, batch.amount, first, (first - batch.amount / batch.rate).max(0.0));
        }
        self.waits
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simulate::waits::Wait;

    #[test]
    fn waits_match_the_geometry_however_time_is_cut() {
        // 1 a second arrives for 200 s. Nothing is taken for 60 s, then 2 a second: the first
        // 120 items wait from 60 s down to nothing, and the other 80 do not wait.
        for step in [20, 5, 1] {
            let mut queue = Queue::default();
            for from in (0..200).step_by(step) {
                queue.flow(
                    from as f64,
                    (from + step) as f64,
                    1.0,
                    if from < 60 { 0.0 } else { 2.0 },
                    Some(0),
                );
            }
            assert_eq!(queue.backlog(), 0.0);
            assert_eq!(queue.finish(200.0).summary(0..1), Wait { mean: 18.0, p95: 55.0, max: 60.0 });
        }
    }
}
