//! One bar on standard error for all the runs of a study.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::core::time::{Span, Timestamp};

const STEPS_PER_RUN: u64 = 200;

#[derive(Clone, Debug)]
pub struct Progress(ProgressBar);

impl Progress {
    /// It shows only on a terminal, and is cleared when dropped.
    pub fn on_stderr() -> Self {
        let style = ProgressStyle::with_template("simulating {wide_bar} {percent}%, {eta} left");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn hidden() -> Self {
        Self(ProgressBar::hidden())
    }

    pub(super) fn expect_runs(&self, runs: usize) {
        self.0.inc_length(runs as u64 * STEPS_PER_RUN);
    }

    pub(super) fn start_run(&self, from: Timestamp, to: Timestamp) -> RunProgress<'_> {
        let step = Span::from_micros((to - from).micros() / STEPS_PER_RUN as i64);
        RunProgress { bar: &self.0, step, next: from, left: STEPS_PER_RUN }
    }
}

pub(super) struct RunProgress<'a> {
    bar: &'a ProgressBar,
    step: Span,
    next: Timestamp,
    left: u64,
}

impl RunProgress<'_> {
    pub(crate) fn reach(&mut self, now: Timestamp) {
        while self.next <= now && self.left > 0 {
            (self.next, self.left) = (self.next + self.step, self.left - 1);
            self.bar.inc(1);
        }
    }
}
