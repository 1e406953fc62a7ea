//! What each check makes of its samples. The plain ones are here; the others have a file each.

use std::fmt::{self, Write};

use crate::core::name::Name;
use crate::core::number::{Figure, need_for, tasks_for};
use crate::core::policy::{
    Aggregation, Check, Combine, Over, Phase, Rounding, Schedule, ServicePolicy, VoteRules,
};
use crate::core::record::{CheckReport, SampleReport};
use crate::core::state::{Load, Reading, Series, Target, UnconfirmedJump};
use crate::core::time::Timestamp;

#[derive(Clone, Copy, Debug)]
pub(super) struct Opinion {
    pub count: Option<u32>,
    /// The sum of the values that it read.
    pub value: f64,
    /// A metric has no fresh sample at all.
    pub blind: bool,
    /// A source has gone quiet, so the count may be too low.
    pub partial: bool,
    /// It would ask for more, if more could help.
    pub futile: bool,
    /// The workers that have a queue's items in hand.
    pub in_hand: u32,
    pub jump: Option<UnconfirmedJump>,
    pub valid_until: Timestamp,
}

impl Opinion {
    pub(crate) const NONE: Self = Self {
        count: None,
        value: 0.0,
        blind: false,
        partial: false,
        futile: false,
        in_hand: 0,
        jump: None,
        valid_until: Timestamp::NEVER,
    };

    pub(crate) fn note_jump(&mut self, reading: &Reading) {
        self.jump = self.jump.into_iter().chain(reading.jump()).reduce(UnconfirmedJump::join);
    }

    /// Takes on all of `other` but its count and value.
    pub(crate) fn include(&mut self, other: &Self) {
        self.blind |= other.blind;
        self.partial |= other.partial;
        self.futile |= other.futile;
        self.in_hand = self.in_hand.max(other.in_hand);
        self.valid_until = self.valid_until.min(other.valid_until);
    }
}

/// One check's view of its target.
pub(super) struct CheckContext<'a, 'r> {
    pub target: &'a Target,
    pub policy: &'a ServicePolicy,
    pub rules: VoteRules<'a>,
    /// The sum of the values shown so far.
    pub value: f64,
    pub desired: u32,
    pub now: Timestamp,
    /// Where the working is written, when someone will read it.
    pub report: Option<&'r mut CheckReport>,
}

/// Adds to the check's arithmetic. It formats nothing unless there is a report.
macro_rules! note {
    ($probe:expr, $($words:tt)*) => {
        $probe.note(format_args!($($words)*))
    };
}
pub(super) use note;

impl CheckContext<'_, '_> {
    pub(crate) fn check(mut self, index: usize, check: &Check) -> Opinion {
        let phase = self.target.service.phase(index, check, self.now);
        let Phase { active, until, .. } = phase.unwrap_or(Phase::ALWAYS);
        let target = self.target;
        let learned = target.service.forecasts.learned(check);
        let mut opinion = match check {
            _ if !active => {
                note!(
                    self,
                    "the {} is off until {until}",
                    if self.rules.during.is_some() { "check" } else { "schedule" }
                );
                Opinion::NONE
            }
            Check::Total(total) => {
                self.divide(&total.metric, total.aggregation(), Some(total.per_task.0), None)
            }
            Check::Exact(exact) => self.divide(&exact.metric, exact.aggregation(), None, exact.round),
            Check::Average(average) => self.average(average),
            Check::Queue(queue) => self.queue(queue, learned),
            Check::Steps(steps) => self.steps(steps),
            Check::Schedule(schedule) => self.schedule(schedule, until),
            Check::Forecast(forecast) => self.forecast(forecast, learned),
            Check::Latency(latency) => self.latency(latency, learned),
        };
        opinion.count =
            opinion.count.map(|count| self.cap_jump(count, opinion.jump)).map(|count| self.limit(count));
        (opinion.value, opinion.valid_until) = (self.value, opinion.valid_until.min(until));
        if opinion.partial {
            self.note_silence(check);
        }
        if let Some(report) = self.report {
            (report.check, report.count, report.blind) = (check.kind().into(), opinion.count, opinion.blind);
        }
        opinion
    }

    pub(crate) fn note(&mut self, words: fmt::Arguments<'_>) {
        if let Some(report) = &mut self.report {
            // Writing to a string cannot fail.
            let _ = report.arithmetic.write_fmt(words);
        }
    }

    fn note_silence(&mut self, check: &Check) {
        let (target, now, mut quiet) = (self.target, self.now, None);
        if self.report.is_none() {
            return;
        }
        check.each_signal(|metric, aggregation| {
            let mut sources = target.service.series(metric).into_iter().flat_map(Series::newest);
            let is_quiet = |time: Timestamp| {
                (time + aggregation.stale_after..time + aggregation.forget_after).contains(&now)
            };
            let found =
                sources.find(|(name, time, _)| is_quiet(*time) && target.service.tasks.get(name).is_none());
            quiet = quiet
                .or(found.map(|(name, time, _)| (name, (time + aggregation.forget_after).whole_seconds())));
        });
        match quiet {
            Some((name, until)) => {
                note!(
                    self,
                    "; source {name:?} is silent, which blocks scale-in until it reports, is retired, or {until}"
                );
            }
            None => note!(self, "; a running task has no sample, which blocks scale-in"),
        }
    }

    pub(crate) fn running(&self) -> u32 {
        self.target.counts().running
    }

    /// Reads a metric, and notes in `opinion` what it lacks and when it expires. `None` if blind.
    pub(crate) fn read(
        &mut self,
        metric: &Name,
        aggregation: &Aggregation,
        opinion: &mut Opinion,
    ) -> Option<Reading> {
        let reading = self.target.service.reading(metric, aggregation, self.now);
        opinion.valid_until = opinion.valid_until.min(reading.valid_until);
        if reading.is_blind() && self.is_about_absent_workers(metric) {
            note!(self, "{metric} has no running worker to come from");
            return None;
        }
        if reading.is_blind() {
            opinion.blind = true;
            let (seen, stale_after) =
                (self.target.service.series(metric).and_then(Series::last_seen), aggregation.stale_after);
            match seen.map(|seen| (seen.whole_seconds(), self.now >= seen + stale_after)) {
                Some((seen, true)) => {
                    note!(self, "{metric} has had no sample for over {stale_after}, since {seen}")
                }
                Some(_) => note!(
                    self,
                    "{metric} has no fresh sample but from retired sources or tasks that are not running"
                ),
                None => note!(self, "{metric} has had no sample"),
            }
            return None;
        }
        opinion.partial |= reading.quiet > 0;
        opinion.note_jump(&reading);
        Some(reading)
    }

    /// A worker's own metric cannot be missing while there is no worker, or an empty queue would
    /// keep crashed ones for ever.
    fn is_about_absent_workers(&self, metric: &Name) -> bool {
        let is_backlog =
            |check: &Check| check.is_backlog() && check.signal().is_some_and(|(own, _)| own == metric);
        self.running() == 0
            && self.policy.has_backlog()
            && !self.policy.checks.iter().any(is_backlog)
            && self.target.service.series(metric).is_some_and(|series| series.is_per_task)
    }

    /// Names a value in the arithmetic, and keeps it as an input.
    pub(crate) fn show(&mut self, metric: &Name, aggregation: &Aggregation, reading: &Reading, value: f64) {
        self.value += value;
        self.report_sample(metric, aggregation, reading, value, format_args!("{}", Figure(value)));
    }

    /// Puts a value in the report, where `words` stand for it in the arithmetic.
    pub(crate) fn report_sample(
        &mut self,
        metric: &Name,
        aggregation: &Aggregation,
        reading: &Reading,
        value: f64,
        words: fmt::Arguments<'_>,
    ) {
        let Some(report) = &mut self.report else { return };
        let (time, sources) = (reading.newest, reading.fresh_sources());
        report.samples.push(SampleReport { metric: metric.clone(), value, time, sources });
        note!(self, "{metric} {words}");
        match aggregation.over {
            Over::Last => {}
            Over::Mean => note!(self, " ({} mean)", aggregation.window),
            Over::Max => note!(self, " ({} max)", aggregation.window),
        }
    }

    /// Settles a need for tasks that is only known to lie between `least` and `most`: it leaves
    /// `desired` as far as it is sure to need to. `because` says what the doubt is. It rounds up,
    /// adds `spare`, and applies the check's tolerance.
    pub(crate) fn settle<N: Into<f64>>(&mut self, least: N, most: N, because: fmt::Arguments<'_>) -> u32 {
        let (needs, spare) = ([least.into(), most.into()], self.policy.spare);
        let [least, most] = needs.map(|need| tasks_for(need, 1.0));
        note!(self, " = {least}");
        let with_spare = |count: u32| spare.map_or(count, |spare| spare.on_top_of(count));
        let count = self.desired.clamp(with_spare(least), with_spare(most.max(least)));
        if most > least && with_spare(least) < self.desired {
            note!(self, ", or up to {most} {because}");
        }
        let need = if count > self.desired { needs[0] } else { needs[1].max(needs[0]) };
        if count != self.desired && self.tolerates(need + spare.map_or(0.0, |spare| spare.of(need))) {
            note!(self, ", which is within the tolerance");
            return self.desired;
        }
        match spare {
            Some(spare) => note!(self, "; with {spare} spare, {count}"),
            None if count != least && count != most => note!(self, "; so {count}"),
            None => {}
        }
        count
    }

    /// `total`, or `exact` where there is no `per_task`.
    fn divide(
        &mut self,
        metric: &Name,
        aggregation: Aggregation,
        per_task: Option<f64>,
        round: Option<Rounding>,
    ) -> Opinion {
        let mut opinion = Opinion::NONE;
        let Some(reading) = &self.read(metric, &aggregation, &mut opinion) else { return opinion };
        let (load, share) = (self.load(reading, aggregation.combine), per_task.unwrap_or(1.0));
        self.show(metric, &aggregation, reading, load.measured);
        self.note_uplift(&load);
        if per_task.is_some() {
            note!(self, " ÷ {} per task", Figure(share));
        }
        let need =
            |value: f64| if round == Some(Rounding::Down) { value.floor() } else { need_for(value, share) };
        Opinion { count: Some(self.settle_load(&load, need(load.least), need(load.most(share)))), ..opinion }
    }

    /// The one reading of a metric as a load, which every check shares.
    pub(crate) fn load(&self, reading: &Reading, combine: Combine) -> Load {
        // An empty queue scales in whatever its workers' state, so unready ones are not waited for.
        let unready = self.target.service.tasks.unready();
        let awaited = if unready > 0 && self.policy.has_backlog() { 0 } else { unready };
        reading.load(combine, self.running() + awaited)
    }

    pub(crate) fn note_uplift(&mut self, load: &Load) {
        if load.least > load.measured {
            let share = Figure((load.saturated * 100.0).round());
            note!(self, " (taken as {}, with {share}% of its sources at their ceiling)", Figure(load.least));
        }
    }

    /// [`Self::settle`], for the needs that the two ends of `load` give.
    pub(crate) fn settle_load(&mut self, load: &Load, least: f64, most: f64) -> u32 {
        if load.is_saturated() {
            self.settle(
                least,
                most.max(self.desired.into()),
                format_args!("since the ceiling hides the load"),
            )
        } else if load.silent > 0 {
            self.settle_silent(least, load.silent, || most)
        } else {
            self.settle(least, most, format_args!("with the load of tasks that are new or have just stopped"))
        }
    }

    /// Caps a count that rests on a jump which no second sample has confirmed.
    fn cap_jump(&mut self, count: u32, jump: Option<UnconfirmedJump>) -> u32 {
        let most = jump.map_or(count, |jump| jump.cap(count.into(), 1.0) as u32).max(self.desired);
        if count > most {
            note!(self, "; at most {most} until a second sample confirms the jump");
        }
        count.min(most)
    }

    /// [`Self::settle`], where `silent` tasks carry nothing in `least` and a full share in `most`.
    pub(crate) fn settle_silent<N: Into<f64> + Copy>(
        &mut self,
        least: N,
        silent: u32,
        most: impl FnOnce() -> N,
    ) -> u32 {
        let most = if silent > 0 { most() } else { least };
        let (tasks, are) = if silent == 1 { ("task", "is") } else { ("tasks", "are") };
        self.settle(
            least,
            most,
            format_args!("if the {silent} {tasks} with no sample that counts {are} full"),
        )
    }

    fn schedule(&mut self, schedule: &Schedule, until: Timestamp) -> Opinion {
        note!(self, "the schedule until {until}");
        Opinion {
            count: Some(self.settle(schedule.count.0, schedule.count.0, format_args!(""))),
            ..Opinion::NONE
        }
    }
}
