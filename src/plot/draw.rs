//! Turns a [`Plot`] into markup. Text and marks are placed by percentages, and only the lines are
//! stretched, so that one figure reads at any width.

use std::fmt::Write;

use itertools::{Itertools, MinMaxResult};
use maud::{Markup, Render, html};

use super::axis::{Scale, short};
use super::{Line, Mark, Plot, keep_peaks};

/// The side of the square that lines are drawn in.
pub(super) const SIDE: f64 = 2000.0;
/// Stretches that a line is thinned to: about two pixels each on a wide page.
const STRETCHES: f64 = 600.0;
/// Strips that show the values under the pointer.
const STRIPS: u32 = 100;

fn percent(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

impl Render for Plot {
    fn render(&self) -> Markup {
        let shown: Vec<_> = self.lines.iter().map(|line| (line, line.visible(&self.x))).collect();
        let values = shown
            .iter()
            .flat_map(|(_, points)| points)
            .map(|point| point.1)
            .chain(self.top)
            .filter(|y| y.is_finite());
        let values = values.chain(self.bands.iter().flat_map(|band| band.highs(&self.x)));
        let y = if self.logarithmic { Scale::logarithmic(values) } else { Scale::from_zero(values) };
        let marks = || self.marks.iter().filter(|mark| mark.overlaps(&self.x));
        html! {
            figure.plot data-key=(self.title) {
                figcaption { b { (self.title) } (self.legend()) }
                svg role="group" aria-label=(self.title) {
                    (self.grid(&y))
                    @if self.x_label.is_none() { (self.strips(&shown)) }
                    @for band in marks().filter(|mark| mark.to.is_some()) { (band.draw(&self.x)) }
                    svg.lines viewBox={ "0 0 " (SIDE) " " (SIDE) } preserveAspectRatio="none" {
                        @for band in &self.bands { (band.draw(&self.x, &y)) }
                        @for (line, points) in &shown { (line.draw(points, &self.x, &y)) }
                    }
                    @for line in &self.lines { (line.draw_dots(&self.x, &y)) }
                    @for pin in marks().filter(|mark| mark.to.is_none()) { (pin.draw(&self.x)) }
                }
                @if let Some(label) = &self.x_label { p.axis { (label) } }
            }
        }
    }
}

impl Plot {
    fn legend(&self) -> Markup {
        let kinds =
            self.marks.iter().filter_map(|mark| Some((mark.legend?, mark))).unique_by(|(name, _)| *name);
        html! {
            @for line in &self.lines {
                span.key.(line.tone.class()).area[line.filled].dashed[line.dashed].ring[line.ringed] {
                    (line.label)
                }
            }
            @for band in &self.bands { span.key.area.(band.tone.class()) { (band.label) } }
            @for (name, mark) in kinds {
                span.key.(mark.tone.class()).area[mark.to.is_some()].pin[mark.to.is_none()] { (name) }
            }
            @if self.x.is_clock() { span.zone { "UTC" } }
        }
    }

    fn grid(&self, y: &Scale) -> Markup {
        html! {
            @for (share, label) in y.ticks() {
                @let height = percent(1.0 - share);
                line.grid x1="0" x2="100%" y1=(height) y2=(height) {}
                text.up x="-6" y=(height) dy="4" { (label) }
            }
            @for (index, (share, label)) in self.x.ticks().enumerate() {
                @let across = percent(share);
                line.grid x1=(across) x2=(across) y1="0" y2="100%" {}
                text.across.minor[index % 2 == 1] x=(across) y="100%" dy="16" data-time=[self.x.millis_at(share)] { (label) }
            }
        }
    }

    fn strips(&self, shown: &[(&Line, Vec<(f64, f64)>)]) -> Markup {
        let share = |strip: u32| f64::from(strip) / f64::from(STRIPS);
        let edge = |strip| self.x.from + (self.x.to - self.x.from) * share(strip);
        html! {
            @for strip in 0..STRIPS {
                rect.strip x=(percent(share(strip))) width=(percent(share(1))) height="100%"
                    data-time=[self.x.millis_at(share(strip))] {
                    title {
                        (self.x.describe(edge(strip)))
                        @for (line, points) in shown {
                            @if let Some(range) = line.range_within(points, edge(strip), edge(strip + 1)) {
                                "\n" (line.label) ": " (range)
                            }
                        }
                        @for band in &self.bands {
                            @if let Some(range) = band.range_within(edge(strip), edge(strip + 1)) {
                                "\n" (band.label) ": " (range)
                            }
                        }
                    }
                }
            }
        }
    }
}

impl Line {
    /// The points within the axis, thinned. A step line enters and leaves at the edges.
    fn visible(&self, x: &Scale) -> Vec<(f64, f64)> {
        let width = (x.to - x.from) / STRETCHES;
        keep_peaks(self.between(&self.points, x.from, x.to), width)
    }

    fn between<'a>(&self, points: &'a [(f64, f64)], from: f64, to: f64) -> &'a [(f64, f64)] {
        let start = match self.stepped {
            true => points.partition_point(|point| point.0 <= from).saturating_sub(1),
            false => points.partition_point(|point| point.0 < from),
        };
        &points[start..points.partition_point(|point| point.0 <= to).max(start)]
    }

    fn range_within(&self, points: &[(f64, f64)], from: f64, to: f64) -> Option<String> {
        match self.between(points, from, to).iter().map(|point| point.1).filter(|y| y.is_finite()).minmax() {
            MinMaxResult::NoElements => None,
            MinMaxResult::MinMax(low, high) if low < high => {
                Some(format!("{} to {}", short(low), short(high)))
            }
            MinMaxResult::OneElement(value) | MinMaxResult::MinMax(value, _) => Some(short(value)),
        }
    }

    fn draw(&self, points: &[(f64, f64)], x: &Scale, y: &Scale) -> Markup {
        let (mut stroke, mut fill) = (String::new(), String::new());
        let across = |value| (x.share(value) * SIDE).round();
        let down = |value| ((1.0 - y.share(value)) * SIDE).round();
        for run in points.split_inclusive(|point| !point.1.is_finite()) {
            let Some(first) = run.first().filter(|point| point.1.is_finite()) else { continue };
            // The empty first stroke makes a lone point show as a dot.
            let mut path = format!("M{} {}h0", across(first.0), down(first.1));
            for point in &run[1..] {
                let _ = match (self.stepped, point.1.is_finite()) {
                    (true, true) => write!(path, "H{}V{}", across(point.0), down(point.1)),
                    (true, false) => write!(path, "H{}", across(point.0)),
                    (false, true) => write!(path, "L{} {}", across(point.0), down(point.1)),
                    (false, false) => Ok(()),
                };
            }
            if self.stepped && run[run.len() - 1].1.is_finite() {
                let _ = write!(path, "H{SIDE}");
            }
            stroke += &path;
            let _ = write!(fill, "{path}V{SIDE}H{}Z", across(first.0));
        }
        html! {
            @if self.filled {
                path.area.(self.tone.class()) d=(fill) {}
            } @else {
                path.(self.tone.class()).dashed[self.dashed] d=(stroke) {}
            }
        }
    }

    fn draw_dots(&self, x: &Scale, y: &Scale) -> Markup {
        html! {
            @for ((across, up), title) in self.points.iter().zip(&self.dots) {
                circle.(self.tone.class()).ring[self.ringed] cx=(percent(x.share(*across)))
                    cy=(percent(1.0 - y.share(*up))) r=(if self.ringed { 8 } else { 4 }) {
                    title { (title) }
                }
            }
        }
    }
}

impl Mark {
    fn overlaps(&self, x: &Scale) -> bool {
        self.from.secs_f64() <= x.to && self.to.unwrap_or(self.from).secs_f64() >= x.from
    }

    fn draw(&self, x: &Scale) -> Markup {
        let start = x.share(self.from.secs_f64());
        let shape = html! {
            g.mark.(self.tone.class()).stressed[self.stressed] {
                title { (self.title) }
                @if let Some(to) = self.to {
                    @let width = (x.share(to.secs_f64()) - start).max(0.001);
                    rect x=(percent(start)) width=(percent(width)) height="100%" {}
                } @else {
                    line x1=(percent(start)) x2=(percent(start)) y1="0" y2="100%" {}
                    circle cx=(percent(start)) cy="0" r="4" {}
                }
            }
        };
        match &self.link {
            // A plot may have hundreds, and the keyboard reaches the same links in the table below it.
            Some(address) => html! { a href=(address) tabindex="-1" aria-label=(self.title) { (shape) } },
            None => shape,
        }
    }
}
