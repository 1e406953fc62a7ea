//! Reads from a service's log what it was asked to carry, and what it had.

use std::collections::BTreeMap;

use super::feeds::{self, Feed, Shape};
use super::refusals::Answer;
use crate::core::Engine;
use crate::core::input::{Accepted, Input, PlatformReport, ReportStatus, Sample};
use crate::core::name::Name;
use crate::core::policy::{Aggregation, Check, Combine, Over, Policy, ServicePolicy};
use crate::core::record::{Command, Decision, Direction, Record};
use crate::core::state::Target;
use crate::core::time::{Span, Timestamp};
use crate::simulate::Settings;
use crate::simulate::report::{Change, Counts, Course};

/// Two of the longest cycle that a forecast learns.
const LEAD_IN: Span = Span::hours(24 * 14);
/// Tasks that are first heard of this close together were all there already.
const DISCOVERY: Span = Span::seconds(2);
/// Joining a metric's sources costs as much as there are, so it is done this many times for each
/// round of their samples, and not for each sample.
const READINGS_PER_ROUND: usize = 8;

/// One metric, with its sources joined.
#[derive(Clone, Debug, Default)]
pub(super) struct Recorded {
    pub samples: Vec<(Timestamp, f64)>,
    /// Its sources are tasks, so `samples` are their sums.
    pub summed: bool,
    /// Samples that came after newer ones, and are left out.
    pub late: usize,
    /// The last that a sample stated.
    pub ceiling: Option<f64>,
    /// How often each source has reported, on average.
    pub rounds: f64,
    unread: usize,
}

/// Give it the target's records in order, and then to [`backtest`](super::backtest).
pub struct History {
    target: Name,
    pub(super) feeds: Vec<Feed>,
    pub(super) since: Timestamp,
    pub(super) until: Timestamp,
    samples_since: Timestamp,
    /// Projects the records. It is given no policy, and decides nothing.
    engine: Engine,
    /// One for each feed.
    pub(super) metrics: Vec<Recorded>,
    /// The samples of metrics that the policy does not read, counted for an error's sake.
    pub(super) other_metrics: BTreeMap<Name, usize>,
    pub(super) course: Course,
    pub(super) overrides: Vec<Accepted>,
    /// The policy that was in force at the start, and each later one.
    pub(super) policies: Vec<Accepted>,
    /// The last command, until the platform answers it.
    unanswered: Option<Command>,
    pub(super) answers: Vec<Answer>,
    /// Why the platform takes no command now.
    block: Option<String>,
    settings: Settings,
    /// When the last record arrived.
    pub(super) heard_at: Timestamp,
}

impl History {
    pub fn new(policy: &ServicePolicy, settings: &Settings, since: Timestamp, until: Timestamp) -> Self {
        let learns = policy.checks.iter().any(Check::learns);
        let feeds = feeds::of(policy, settings, 0.0);
        let (engine, other_metrics, course, overrides, heard_at, policies, unanswered, answers) =
            Default::default();
        Self {
            target: policy.service.clone(),
            metrics: vec![Recorded::default(); feeds.len()],
            samples_since: if learns { since - LEAD_IN } else { since },
            feeds,
            since,
            until,
            engine,
            other_metrics,
            course,
            overrides,
            heard_at,
            policies,
            unanswered,
            answers,
            block: None,
            settings: settings.clone(),
        }
    }

    /// Older samples are of no use. A forecast learns from some that lie before `since`.
    pub fn samples_since(&self) -> Timestamp {
        self.samples_since
    }

    pub fn hear(&mut self, record: &Record) {
        let (time, reason) = match record {
            Record::Input(accepted)
                if accepted.target == self.target || accepted.target.as_str() == Name::ALL =>
            {
                self.heard_at = accepted.message.received;
                match &accepted.input {
                    Input::Policy(Some(Policy::Service(policy))) => return self.policy(accepted, policy),
                    Input::Policy(_) | Input::Forecast(_) => return,
                    Input::Scaling(report) => {
                        self.answer(report, accepted.message.received);
                        (accepted.time(), "reported by the platform")
                    }
                    Input::Override(_) => return self.overrides.push(accepted.clone()),
                    Input::Metric(sample) => return self.sample(record, sample, accepted.time()),
                    _ => (accepted.time(), "reported by the platform"),
                }
            }
            Record::Decision { time, target, decision } if *target == self.target => match decision {
                Decision::Commanded(sent) => {
                    self.unanswered = Some(sent.command.clone()).filter(|_| !sent.shadow);
                    (*time, sent.command.reason.text.as_str())
                }
                Decision::Followed { .. } => (*time, "followed the live tasks"),
                _ => return,
            },
            _ => return,
        };
        self.engine.apply(record);
        self.count(time, reason);
    }

    /// Keeps a policy, and from now on the metrics that it reads.
    fn policy(&mut self, accepted: &Accepted, policy: &ServicePolicy) {
        if accepted.message.received <= self.samples_since {
            self.policies.clear();
        }
        self.policies.push(accepted.clone());
        for feed in feeds::of(policy, &self.settings, 0.0).into_iter().filter(|feed| feed.metric().is_some())
        {
            if self.feeds.iter().all(|known| known.metric() != feed.metric()) {
                self.feeds.push(feed);
                self.metrics.push(Recorded::default());
            }
        }
    }

    fn answer(&mut self, report: &PlatformReport, now: Timestamp) {
        if now < self.samples_since {
            return;
        }
        // A block is as good as a refusal at its start and another at its end.
        let is_blocked = matches!(report.status, ReportStatus::Blocked | ReportStatus::Missing);
        let own = is_blocked.then(|| report.error.clone().unwrap_or_default());
        if let Some(error) = std::mem::replace(&mut self.block, own.clone()).or(own) {
            let direction = report.direction.unwrap_or(Direction::Up);
            self.answers.push(Answer { time: now, direction, error: Some(error) });
        }
        let error = match report.status {
            ReportStatus::Applied => None,
            ReportStatus::Failed => Some(report.error.clone().unwrap_or_default()),
            ReportStatus::Observed | ReportStatus::Blocked | ReportStatus::Missing => return,
        };
        let is_answered = |command: &mut Command| match &report.command {
            Some(id) => id.as_str() == command.id.to_string(),
            None => report.generation == Some(command.generation),
        };
        if let Some(Command { time, direction, .. }) = self.unanswered.take_if(is_answered) {
            self.answers.push(Answer { time, direction, error });
        }
    }

    pub(super) fn learned_startup(&self) -> Option<Span> {
        self.state()?.service.tasks.learned_startup()
    }

    fn state(&self) -> Option<&Target> {
        self.engine.state().targets.named(&self.target)
    }

    fn count(&mut self, time: Timestamp, reason: &str) {
        let known = self.state().and_then(|state| Some((state.desired()?, state.counts().running)));
        let Some((desired, running)) = known else { return };
        let last = self.course.counts.last().copied();
        let time = time.max(last.map_or(time, |last| last.time));
        let was_commanded = self.state().is_some_and(|state| !state.scaling.sent().is_empty());
        if let [first] = self.course.counts.as_mut_slice()
            && time < first.time + DISCOVERY
            && !was_commanded
        {
            return (first.desired, first.running) = (desired, running);
        }
        // Before a command or an `observed`, the count only follows the tasks as they are heard of.
        let is_ordered = self.state().is_some_and(|state| state.scaling.ordered().is_some());
        if let Some(last) = last.filter(|last| is_ordered && last.desired != desired) {
            let (target, reason) = (self.target.clone(), reason.into());
            self.course.changes.push(Change { time, target, from: last.desired, to: desired, reason });
        }
        self.course.count(Counts { time, desired, running });
    }

    fn sample(&mut self, record: &Record, sample: &Sample, time: Timestamp) {
        if time < self.samples_since {
            return;
        }
        let reads_it = |feed: &Feed| feed.source.clone().filter(|(metric, _)| *metric == sample.metric);
        let Some((index, (_, aggregation))) =
            self.feeds.iter().enumerate().find_map(|(index, feed)| Some((index, reads_it(feed)?)))
        else {
            *self.other_metrics.entry(sample.metric.clone()).or_default() += 1;
            return;
        };
        self.engine.apply(record);
        let Some(state) = self.engine.state().targets.named(&self.target) else { return };
        let (Some(series), recorded) = (state.service.series(&sample.metric), &mut self.metrics[index])
        else {
            return;
        };
        recorded.unread += 1;
        recorded.ceiling = sample.ceiling.or(recorded.ceiling);
        recorded.rounds += 1.0 / series.sources().max(1) as f64;
        if recorded.unread * READINGS_PER_ROUND < series.sources() {
            return;
        }
        // Sources stamp their own times, so the newest of them says when the whole was true.
        let newest = series.last_seen().unwrap_or(time);
        if time + aggregation.stale_after < newest || (series.sources() == 1 && time < newest) {
            recorded.late += 1;
            return;
        }
        // The run applies the check's window again, to what the changed policy would have seen.
        let aggregation = Aggregation { window: Span::ZERO, over: Over::Last, ..aggregation };
        let reading = series.reading(&aggregation, &state.service.tasks, Some(Span::ZERO), newest);
        if !reading.is_blind() {
            let adds_up = self.feeds[index].sums_tasks || aggregation.combine == Combine::Sum;
            let is_load = matches!(self.feeds[index].shape, Shape::Total | Shape::Average);
            let summed = is_load && adds_up && reading.is_from_tasks();
            let value =
                if summed { reading.of_tasks().sum() } else { reading.load(aggregation.combine, 0).measured };
            // Samples that came before their tasks' own events were not yet known to be theirs.
            if summed && !recorded.summed {
                recorded.samples.clear();
            }
            if summed || !recorded.summed {
                recorded.samples.pop_if(|(last, _)| *last >= newest);
                recorded.samples.push((newest, value));
                (recorded.summed, recorded.unread) = (summed, 0);
            }
        }
    }
}
