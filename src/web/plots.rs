//! A timeline as plots: load against capacity, and desired against running.

use itertools::Itertools;
use maud::{Markup, html};

use super::parts::decision_address;
use crate::core::record::Direction;
use crate::core::time::Span;
use crate::plot::{Band, Line, Mark, Plot, Tone};
use crate::query::{DecisionRow, Reading, Stretch, Timeline};

/// A target that is younger than the range fills the width all the same.
fn frame(title: &str, timeline: &Timeline) -> Plot {
    let counted = timeline.counts.iter().find(|point| point.desired.is_some() || point.running > Some(0));
    let read = timeline.signals.values().filter_map(|signal| signal.readings.first());
    let first = read.map(|reading| reading.time).chain(counted.map(|point| point.time)).min();
    let from = first.unwrap_or(timeline.from).min(timeline.to - Span::minutes(1)).max(timeline.from);
    Plot::over_time(title, from, timeline.to)
}

/// Cooldowns that overlap become one band, or their shades would add up and hide the lines.
fn joined(cooldowns: &[Stretch]) -> Vec<Stretch> {
    let join = |first: Stretch, next: Stretch| match next.from <= first.to {
        true => {
            let text = if first.text == next.text { first.text } else { "up and down cooldowns".into() };
            Ok(Stretch { from: first.from, to: first.to.max(next.to), text })
        }
        false => Err((first, next)),
    };
    cooldowns.iter().cloned().sorted_by_key(|cooldown| cooldown.from).coalesce(join).collect()
}

/// The decision that the address points out.
fn pointer(marked: Option<&DecisionRow>) -> Option<Mark> {
    marked.map(|row| Mark::at(row.time, Tone::Red, row.why()).legend("the marked decision").stressed())
}

/// Each forecast is drawn at the time that it was made, so it runs a start-up time ahead of the load.
fn with_forecast(plot: Plot, readings: &[Reading]) -> Plot {
    if readings.iter().all(|reading| reading.forecast.is_none()) {
        return plot;
    }
    let expected = readings.iter().map(|at| (at.time, at.forecast.map_or(f64::NAN, |it| it.expected)));
    let band = readings.iter().map(|at| match at.forecast {
        Some(it) => (at.time, it.low.min(it.expected), it.high.max(it.expected)),
        None => (at.time, f64::NAN, f64::NAN),
    });
    plot.band(Band::new("forecast band", Tone::Purple, band))
        .line(Line::new("expected", Tone::Purple, expected).dashed())
}

pub(crate) fn load(timeline: &Timeline, marked: Option<&DecisionRow>) -> Markup {
    let plots = timeline.signals.iter().map(|(metric, signal)| {
        let values = signal.readings.iter().map(|reading| (reading.time, reading.value.unwrap_or(f64::NAN)));
        let limits = signal.readings.iter().map(|reading| (reading.time, reading.limit.unwrap_or(f64::NAN)));
        let plot = frame("Load", timeline).marks(pointer(marked));
        let plot = plot.line(Line::new(metric.as_str(), Tone::Blue, values).filled());
        let plot = with_forecast(plot, &signal.readings);
        match signal.limit {
            Some(limit) => plot.line(Line::steps(limit, Tone::Orange, limits)),
            None => plot,
        }
    });
    html! { @for plot in plots { (plot) } }
}

pub(crate) fn counts(title: &str, timeline: &Timeline, marked: Option<&DecisionRow>) -> Markup {
    let desired = timeline.counts.iter().map(|point| (point.time, point.desired.map_or(f64::NAN, f64::from)));
    let running = timeline.counts.iter().map(|point| (point.time, point.running.map_or(f64::NAN, f64::from)));
    let band = |tone, legend| {
        move |stretch: &Stretch| Mark::band(stretch.from, stretch.to, tone, &stretch.text).legend(legend)
    };
    let commands = timeline.commands.iter().map(|pin| {
        let (tone, legend) = match pin.direction {
            Direction::Up => (Tone::Green, "scale-out"),
            Direction::Down => (Tone::Orange, "scale-in"),
        };
        Mark::at(pin.time, tone, &pin.text).link(decision_address(pin.position)).legend(legend)
    });
    let mut plot = frame(title, timeline)
        .line(Line::steps("running", Tone::Teal, running).filled())
        .line(Line::steps("desired", Tone::Blue, desired));
    if timeline.counts.iter().any(|point| point.shadow.is_some()) {
        let shadow =
            timeline.counts.iter().map(|point| (point.time, point.shadow.map_or(f64::NAN, f64::from)));
        plot = plot.line(Line::steps("shadow", Tone::Purple, shadow).dashed());
    }
    let plot = plot
        .marks(joined(&timeline.cooldowns).iter().map(band(Tone::Grey, "cooldown")))
        .marks(timeline.overrides.iter().map(band(Tone::Purple, "override")))
        .marks(commands)
        .marks(pointer(marked));
    let is_cut = [timeline.commands.len(), timeline.cooldowns.len(), timeline.overrides.len()]
        .contains(&Timeline::MARKS);
    html! {
        (plot)
        @if is_cut { p.faint { "Only the latest " (Timeline::MARKS) " marks of a kind are drawn. A shorter range has them all." } }
    }
}
