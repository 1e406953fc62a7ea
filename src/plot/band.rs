//! A shaded range between two series, such as a forecast's.

use std::fmt::Write;

use maud::{Markup, html};

use super::Tone;
use super::axis::{Scale, short};
use super::draw::SIDE;
use crate::core::time::Timestamp;

#[derive(Clone, Copy, Debug)]
struct Point {
    x: f64,
    low: f64,
    high: f64,
}

impl Point {
    fn is_finite(&self) -> bool {
        self.low.is_finite() && self.high.is_finite()
    }
}

/// It is not thinned, so it is for hundreds of points. One that is not finite leaves a gap.
#[derive(Clone, Debug)]
pub(crate) struct Band {
    pub(super) label: String,
    pub(super) tone: Tone,
    points: Vec<Point>,
}

impl Band {
    /// Each point has its time, its low and its high, in order of time.
    pub(crate) fn new(
        label: impl Into<String>,
        tone: Tone,
        points: impl IntoIterator<Item = (Timestamp, f64, f64)>,
    ) -> Self {
        let points = points.into_iter().map(|(time, low, high)| Point { x: time.secs_f64(), low, high });
        Self { label: label.into(), tone, points: points.collect() }
    }

    fn between(&self, from: f64, to: f64) -> impl Iterator<Item = &Point> + Clone {
        self.points.iter().filter(move |point| (from..=to).contains(&point.x) && point.is_finite())
    }

    pub(super) fn highs(&self, x: &Scale) -> impl Iterator<Item = f64> + Clone + use<'_> {
        self.between(x.from, x.to).map(|point| point.high)
    }

    pub(super) fn range_within(&self, from: f64, to: f64) -> Option<String> {
        let ranges = self.between(from, to).map(|point| (point.low, point.high));
        let (low, high) = ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        Some(format!("{} to {}", short(low), short(high)))
    }

    pub(super) fn draw(&self, x: &Scale, y: &Scale) -> Markup {
        let mut path = String::new();
        for run in self.points.split(|point| !point.is_finite()).filter(|run| !run.is_empty()) {
            let top = run.iter().map(|point| (point.x, point.high));
            let outline = top.chain(run.iter().rev().map(|point| (point.x, point.low)));
            for (index, (across, up)) in outline.enumerate() {
                let (across, down) = ((x.share(across) * SIDE).round(), ((1.0 - y.share(up)) * SIDE).round());
                // Writing to a string cannot fail.
                let _ = write!(path, "{}{across} {down}", if index == 0 { 'M' } else { 'L' });
            }
            path.push('Z');
        }
        html! { path.area.(self.tone.class()) d=(path) {} }
    }
}
