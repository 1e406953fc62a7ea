//! The checks of a service policy, and how each reads its metrics.

use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Activation, Cron, EachWay, Otherwise, Period, Phase, Rounding, VoteRules};
use crate::core::name::{Name, Text};
use crate::core::number::{Amount, Count, Measure};
use crate::core::problem;
use crate::core::time::{Span, Timestamp};

/// One way to arrive at a count.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Total(Total),
    Average(Average),
    Exact(Exact),
    Queue(Queue),
    Steps(Steps),
    Schedule(Box<Schedule>),
    Forecast(Forecast),
    Latency(Latency),
}

/// How one source's samples in the window become one value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Over {
    #[default]
    Last,
    Mean,
    Max,
}

/// How the sources' values become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Combine {
    Sum,
    Max,
    Min,
    Mean,
}

/// How a check reads a metric, with the defaults filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Aggregation {
    /// Zero when only the last sample counts.
    pub window: Span,
    pub over: Over,
    pub combine: Combine,
    pub stale_after: Span,
    pub forget_after: Span,
    /// Stands for the `ceiling` of every sample.
    pub ceiling: Option<f64>,
}

impl Aggregation {
    pub fn without_window(self) -> Self {
        Self { window: Span::ZERO, over: Over::Last, ..self }
    }
}

/// A metric that a queue's source publishes beside its backlog. A `queue` check reads these unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Companion {
    InFlight,
    Arrivals,
    MaxWorkers,
}

impl Companion {
    pub const ALL: [Self; 3] = [Self::InFlight, Self::Arrivals, Self::MaxWorkers];

    fn suffix(self) -> &'static str {
        match self {
            Self::InFlight => "in_flight",
            Self::Arrivals => "arrivals",
            Self::MaxWorkers => "max_workers",
        }
    }
}

/// Adds the fields that all metric checks share. Serde's `flatten` would let unknown ones through.
macro_rules! metric_check {
    ($(#[$doc:meta])* $check:ident, $combine:ident, { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $check {
            /// The last part of the subject `metric.<target>.<name>`.
            pub metric: Name,
            $($fields)*
            /// How far back `over` looks in each source's samples.
            pub window: Option<Span>,
            /// What to take from the window. Default: last.
            pub over: Option<Over>,
            /// How to join the sources. Default: sum for total, queue and forecast, else max.
            pub combine: Option<Combine>,
            /// The age at which a sample stops counting. Default: 2m.
            pub stale_after: Option<Span>,
            /// How long a quiet source blocks scale-in. Default: 15m.
            pub forget_after: Option<Span>,
            /// The most that a source could report, such as 100 for CPU. Default: each sample's own `ceiling`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub ceiling: Option<Measure>,
            /// How far off its target it may be and still keep the count: `10%`, or `{up: 5%, down: 20%}`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub tolerance: Option<Box<EachWay>>,
            /// How far from the present count it may ask to go: `2`, or `{up: 10, down: 1}`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub step: Option<Box<EachWay>>,
            /// The most tasks that it may ask for.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub max: Option<Count>,
            /// Among the checks of one group, one that would keep the count gives way to one that would not.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub group: Option<Text>,
            /// When it has a say. Default: always.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub during: Option<Box<Period>>,
            /// The value above which it keeps a service with `idle_after` awake, or `never`. Default: 0.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub activation: Option<Activation>,
        }

        impl $check {
            fn vote_rules(&self) -> VoteRules<'_> {
                VoteRules {
                    tolerance: self.tolerance.as_deref(),
                    step: self.step.as_deref(),
                    max: self.max,
                    group: self.group.as_ref(),
                    during: self.during.as_deref(),
                    activation: self.activation,
                }
            }

            pub fn aggregation(&self) -> Aggregation {
                let over = self.over.unwrap_or_default();
                let stale_after = self.stale_after.unwrap_or(Span::minutes(2));
                Aggregation {
                    window: self.window.filter(|_| over != Over::Last).unwrap_or_default(),
                    over,
                    combine: self.combine.unwrap_or(Combine::$combine),
                    stale_after,
                    forget_after: self.forget_after.unwrap_or(Span::minutes(15)).max(stale_after),
                    ceiling: self.ceiling.map(|ceiling| ceiling.0),
                }
            }
        }
    };
}

metric_check! {
    /// A total, divided by what one task should carry.
    Total, Sum, {
        /// What one task should carry.
        pub per_task: Measure,
    }
}

metric_check! {
    /// A number that is already divided by a count, such as mean CPU.
    Average, Max, {
        /// The value to keep it at.
        pub target: Measure,
        /// How long before its `time` a sample may have been measured. Default: 1m.
        pub lag: Option<Span>,
        /// A second metric, which is added to the first.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub plus: Option<Name>,
    }
}

metric_check! {
    /// A metric that is the count itself.
    Exact, Max, {
        /// Which way a fraction goes. Default: up.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub round: Option<Rounding>,
    }
}

metric_check! {
    /// A backlog. Give `per_task`, or `item_time` and `drain_within`.
    Queue, Sum, {
        /// The backlog that one worker should have.
        pub per_task: Option<Measure>,
        /// How long one worker takes over one item.
        pub item_time: Option<Span>,
        /// How soon the backlog should be gone.
        pub drain_within: Option<Span>,
        /// A metric of items arriving a second.
        pub arrivals: Option<Name>,
        /// A metric of items being worked on, which is added to the backlog.
        pub in_flight: Option<Name>,
        /// How many items one worker has in flight at once. Default: 1.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub concurrency: Option<Measure>,
        /// Forecast the arrivals. Give `drain_within`, and `arrivals` or `item_time`: the other is learned.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub forecast: bool,
        /// With `forecast`, the accepted share of time in which the backlog grows. Default: 0.1.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub risk: Option<Measure>,
        /// The clock that daily and weekly cycles follow, such as Europe/Lisbon. Default: UTC.
        #[serde(default, deserialize_with = "timezone", skip_serializing_if = "Option::is_none")]
        #[schemars(with = "Option<String>")]
        pub timezone: Option<Tz>,
    }
}

metric_check! {
    /// Thresholds that add or remove tasks.
    Steps, Max, {
        pub rules: Vec<Rule>,
        /// With `hold`, it keeps the count while no rule matches. Default: it then has no opinion.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub otherwise: Option<Otherwise>,
        /// Which way the count after a percentage goes. Default: towards the present count, by at least one task.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub round: Option<Rounding>,
    }
}

metric_check! {
    /// Learns the load's trend, cycles and noise, and stays ahead of it.
    Forecast, Sum, {
        /// All that one task can carry.
        pub per_task: Measure,
        /// The accepted share of time above capacity. Default: 0.01.
        pub risk: Option<Measure>,
        /// The clock that daily and weekly cycles follow, such as Europe/Lisbon. Default: UTC.
        #[serde(default, deserialize_with = "timezone", skip_serializing_if = "Option::is_none")]
        #[schemars(with = "Option<String>")]
        pub timezone: Option<Tz>,
    }
}

metric_check! {
    /// Keeps a latency under an objective, by learning the load that one task can carry within it.
    Latency, Max, {
        /// The objective, in the metric's unit.
        pub target: Measure,
        /// A metric of the total load, such as requests a second.
        pub load: Name,
        /// How long before its `time` a latency may have been measured. Default: 1m.
        pub lag: Option<Span>,
        /// The accepted share of time with more load than the tasks can carry. Default: 0.01.
        pub risk: Option<Measure>,
        /// The clock that daily and weekly cycles follow, such as Europe/Lisbon. Default: UTC.
        #[serde(default, deserialize_with = "timezone", skip_serializing_if = "Option::is_none")]
        #[schemars(with = "Option<String>")]
        pub timezone: Option<Tz>,
    }
}

/// A step to take while the value is above or below a threshold, or between two.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub above: Option<Measure>,
    /// As `above`, and a value equal to it matches too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_least: Option<Measure>,
    pub below: Option<Measure>,
    /// `2`, `-1` or `-10%`.
    pub add: Option<Amount>,
    /// The count to go to, in place of `add`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Count>,
}

/// A count between two cron times.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub start: Cron,
    pub end: Cron,
    /// An IANA name such as Europe/Lisbon. Default: UTC.
    #[serde(default, deserialize_with = "timezone")]
    #[schemars(with = "Option<String>")]
    pub timezone: Option<Tz>,
    pub count: Count,
    /// With `hold`, a policy of schedules alone keeps its count while none is on. Default: it goes to `min`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub otherwise: Option<Otherwise>,
    /// Read the times as KEDA does: on while the next `end` comes before the next `start`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub look_ahead: bool,
}

pub(super) fn timezone<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Tz>, D::Error> {
    Option::<String>::deserialize(from)?
        .map(|name| time_zone(&name).map_err(serde::de::Error::custom))
        .transpose()
}

/// Reads a zone's name in any case, or says which was likely meant.
pub(crate) fn time_zone(name: &str) -> Result<Tz, String> {
    Tz::from_str_insensitive(name).map_err(|_| {
        let zones = || chrono_tz::TZ_VARIANTS.iter().map(|zone| zone.name());
        let by_city =
            zones().find(|zone| zone.rsplit('/').next().is_some_and(|city| city.eq_ignore_ascii_case(name)));
        let known = by_city.or_else(|| problem::closest(name, zones()));
        let hint =
            known.map_or("use a name such as Europe/Lisbon".into(), |zone| format!("did you mean `{zone}`?"));
        format!("unknown time zone `{name}`: {hint}")
    })
}

impl Average {
    pub fn lag(&self) -> Span {
        self.lag.unwrap_or(Span::minutes(1))
    }
}

impl Rule {
    pub fn matches(&self, value: f64) -> bool {
        self.above.is_none_or(|above| value > above.0)
            && self.at_least.is_none_or(|least| value >= least.0)
            && self.below.is_none_or(|below| value < below.0)
    }
}

impl Queue {
    /// Whether `metric` has that role for this queue: it is so named in the check, or else it is
    /// the role's own name after whatever comes before `backlog` in the check's metric.
    pub fn has_companion(&self, role: Companion, metric: &Name) -> bool {
        let stated = match role {
            Companion::InFlight => self.in_flight.as_ref(),
            Companion::Arrivals => self.arrivals.as_ref(),
            Companion::MaxWorkers => None,
        };
        let prefix = self.metric.strip_suffix("backlog").unwrap_or_default();
        let by_name = || *metric != self.metric && metric.strip_prefix(prefix) == Some(role.suffix());
        stated.map_or_else(by_name, |stated| stated == metric)
    }
}

impl Check {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Total(_) => "total",
            Self::Average(_) => "average",
            Self::Exact(_) => "exact",
            Self::Queue(_) => "queue",
            Self::Steps(_) => "steps",
            Self::Schedule(_) => "schedule",
            Self::Forecast(_) => "forecast",
            Self::Latency(_) => "latency",
        }
    }

    /// Whether its work can wait, so that the service may have no task at all.
    pub fn is_backlog(&self) -> bool {
        match self {
            Self::Queue(_) => true,
            Self::Total(_)
            | Self::Average(_)
            | Self::Exact(_)
            | Self::Steps(_)
            | Self::Schedule(_)
            | Self::Forecast(_)
            | Self::Latency(_) => false,
        }
    }

    /// Whether it reads a load, which an outage of the tasks could make look low.
    pub fn measures_load(&self) -> bool {
        match self {
            Self::Total(_) | Self::Average(_) | Self::Steps(_) | Self::Forecast(_) | Self::Latency(_) => true,
            Self::Exact(_) | Self::Queue(_) | Self::Schedule(_) => false,
        }
    }

    /// Whether it learns from all past samples. Such a check also times its own scale-in.
    pub fn learns(&self) -> bool {
        self.forecasting().is_some()
    }

    /// How far back it may ask how many tasks were running.
    pub fn running_history(&self) -> Span {
        match self {
            Self::Average(average) => {
                average.lag() + average.aggregation().window + average.aggregation().stale_after
            }
            Self::Total(_)
            | Self::Exact(_)
            | Self::Queue(_)
            | Self::Steps(_)
            | Self::Schedule(_)
            | Self::Forecast(_)
            | Self::Latency(_) => Span::ZERO,
        }
    }

    /// The check's main metric and how it is read. `None` for a schedule.
    pub fn signal(&self) -> Option<(&Name, Aggregation)> {
        match self {
            Self::Total(check) => Some((&check.metric, check.aggregation())),
            Self::Average(check) => Some((&check.metric, check.aggregation())),
            Self::Exact(check) => Some((&check.metric, check.aggregation())),
            Self::Queue(check) => Some((&check.metric, check.aggregation())),
            Self::Steps(check) => Some((&check.metric, check.aggregation())),
            Self::Forecast(check) => Some((&check.metric, check.aggregation())),
            Self::Latency(check) => Some((&check.metric, check.aggregation())),
            Self::Schedule(_) => None,
        }
    }

    /// Whether it has a say at `now`, and until when. `None` where it always has.
    pub fn phase_at(&self, now: Timestamp) -> Option<Phase> {
        if let Self::Schedule(schedule) = self {
            return Some(schedule.phase_at(now));
        }
        Some(self.vote_rules().during?.phase_at(now))
    }

    pub fn vote_rules(&self) -> VoteRules<'_> {
        match self {
            Self::Total(check) => check.vote_rules(),
            Self::Average(check) => check.vote_rules(),
            Self::Exact(check) => check.vote_rules(),
            Self::Queue(check) => check.vote_rules(),
            Self::Steps(check) => check.vote_rules(),
            Self::Forecast(check) => check.vote_rules(),
            Self::Latency(check) => check.vote_rules(),
            Self::Schedule(_) => VoteRules::default(),
        }
    }

    /// Calls `visit` with every metric that the check reads.
    pub fn each_signal(&self, mut visit: impl FnMut(&Name, Aggregation)) {
        let Some((metric, aggregation)) = self.signal() else { return };
        visit(metric, aggregation);
        match self {
            Self::Queue(queue) => {
                queue.in_flight.iter().chain(&queue.arrivals).for_each(|metric| visit(metric, aggregation))
            }
            Self::Average(average) => average.plus.iter().for_each(|metric| visit(metric, aggregation)),
            Self::Latency(latency) => visit(&latency.load, latency.load_aggregation()),
            Self::Total(_) | Self::Exact(_) | Self::Steps(_) | Self::Schedule(_) | Self::Forecast(_) => {}
        }
    }
}
