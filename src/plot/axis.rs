//! Scales: where a value lies on an axis, where the ticks go, and what they say.

use chrono::{DateTime, Utc};

use crate::core::time::{Span, Timestamp};

const DAY: f64 = 86_400.0;
/// Steps that people count time in, in seconds. Longer ones are round numbers of days.
const TIME_STEPS: [f64; 17] =
    [1., 2., 5., 10., 15., 30., 60., 120., 300., 600., 900., 1800., 3600., 7200., 10_800., 21_600., 43_200.];
const MOST_TICKS_ACROSS: f64 = 8.0;
const MOST_TICKS_UP: f64 = 5.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Clock,
    Elapsed,
    Linear,
    /// `from` and `to` are exponents.
    Logarithmic,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale {
    kind: Kind,
    pub from: f64,
    pub to: f64,
    step: f64,
}

impl Scale {
    pub(crate) fn clock(from: Timestamp, to: Timestamp) -> Self {
        let (from, to) = (from.secs_f64(), to.secs_f64().max(from.secs_f64() + 1.0));
        let least = (to - from) / MOST_TICKS_ACROSS;
        let step = TIME_STEPS.into_iter().find(|&step| step >= least);
        Self {
            kind: Kind::Clock,
            from,
            to,
            step: step.unwrap_or_else(|| round_up((least / DAY).max(1.0)) * DAY),
        }
    }

    pub(crate) fn elapsed(from: Timestamp, to: Timestamp) -> Self {
        Self { kind: Kind::Elapsed, ..Self::clock(from, to) }
    }

    pub(crate) fn linear(from: f64, to: f64) -> Self {
        let to = if to > from { to } else { from + from.abs().max(1.0) };
        let step = round_up((to - from) / MOST_TICKS_ACROSS);
        Self { kind: Kind::Linear, from: (from / step).floor() * step, to: (to / step).ceil() * step, step }
    }

    /// From zero to above the highest value. Counts get whole ticks.
    pub(crate) fn from_zero(values: impl Iterator<Item = f64> + Clone) -> Self {
        let highest = values.clone().fold(0.0, f64::max).clamp(1e-12, 1e300);
        let least_step = if values.into_iter().all(|value| value.fract() == 0.0) { 1.0 } else { 0.0 };
        let step = round_up(highest * 1.05 / MOST_TICKS_UP).max(least_step);
        Self { kind: Kind::Linear, from: 0.0, to: (highest * 1.05 / step).ceil() * step, step }
    }

    /// At most six powers of ten, and below them one step that stands for zero.
    pub(crate) fn logarithmic(values: impl Iterator<Item = f64> + Clone) -> Self {
        let exponents = values.filter(|&value| value > 0.0).map(f64::log10);
        let to = exponents.clone().reduce(f64::max).unwrap_or(0.0).ceil().clamp(-12.0, 300.0);
        let from = exponents.fold(to - 1.0, f64::min).floor().max(to - 6.0) - 1.0;
        Self { kind: Kind::Logarithmic, from, to, step: 1.0 }
    }

    /// From 0 at `from` to 1 at `to`.
    pub(crate) fn share(&self, value: f64) -> f64 {
        let value = match self.kind {
            Kind::Logarithmic if value > 0.0 => value.log10().max(self.from + 1.0),
            Kind::Logarithmic => self.from,
            Kind::Clock | Kind::Elapsed | Kind::Linear => value,
        };
        ((value - self.from) / (self.to - self.from)).clamp(0.0, 1.0)
    }

    pub(crate) fn is_clock(&self) -> bool {
        self.kind == Kind::Clock
    }

    /// The time at a share of a clock's axis, in the milliseconds that scripts count in.
    pub(crate) fn millis_at(&self, share: f64) -> Option<f64> {
        self.is_clock().then(|| ((self.from + (self.to - self.from) * share) * 1000.0).round())
    }

    /// The share and label of each tick.
    pub(crate) fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let origin = if self.kind == Kind::Elapsed { self.from } else { 0.0 };
        let steps = |edge: f64| (edge - origin) / self.step;
        ((steps(self.from) - 1e-9).ceil() as i64..=(steps(self.to) + 1e-9).floor() as i64).map(move |index| {
            let place = origin + index as f64 * self.step;
            let label = match self.kind {
                Kind::Clock if place % DAY == 0.0 => clock(place, "%b %-d"),
                Kind::Clock => clock(place, if self.step < 60.0 { "%H:%M:%S" } else { "%H:%M" }),
                Kind::Logarithmic if place == self.from => "0".into(),
                Kind::Logarithmic => short(10_f64.powf(place)),
                Kind::Elapsed | Kind::Linear => self.describe(place),
            };
            ((place - self.from) / (self.to - self.from), label)
        })
    }

    /// A place on the axis, in full.
    pub(crate) fn describe(&self, place: f64) -> String {
        match self.kind {
            Kind::Clock => clock(place, "%Y-%m-%d %H:%M:%S UTC"),
            Kind::Elapsed => elapsed(Span::from_secs_f64(place - self.from)),
            Kind::Linear | Kind::Logarithmic => short(place),
        }
    }
}

/// To the second, and in days where a [`Span`] would speak of months: `45d2h`.
pub(crate) fn elapsed(span: Span) -> String {
    let (days, rest) =
        ((span.secs_f64() / DAY).floor(), Span::from_secs_f64(span.secs_f64() % DAY).whole_seconds());
    match (days, rest) {
        (0.0, _) => rest.to_string(),
        (_, Span::ZERO) => format!("{days}d"),
        _ => format!("{days}d{rest}"),
    }
}

fn clock(seconds: f64, format: &str) -> String {
    DateTime::<Utc>::from(Timestamp::from_secs_f64(seconds)).format(format).to_string()
}

/// The next of 1, 2, 5, 10, 20…
fn round_up(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&step| step >= least).unwrap_or(10.0 * power)
}

/// A number in a few characters: `0.025`, `1234`, `12.5k`, `3M`.
pub(crate) fn short(value: f64) -> String {
    let (scaled, suffix) = match value.abs() {
        0.0 => return "0".into(),
        1e-5..1e4 => (value, ""),
        1e4..1e6 => (value / 1e3, "k"),
        1e6..1e9 => (value / 1e6, "M"),
        1e9..1e12 => (value / 1e9, "G"),
        _ => return format!("{value:.1e}"),
    };
    let decimals = (2.0 - scaled.abs().log10().floor()).max(0.0) as usize;
    let digits = format!("{scaled:.decimals$}");
    let digits = if decimals > 0 { digits.trim_end_matches('0').trim_end_matches('.') } else { &digits };
    format!("{digits}{suffix}")
}
