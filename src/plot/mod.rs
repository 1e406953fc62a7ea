//! Plots as SVG, and the page around them, for reports and the dashboard. They need no script,
//! font or inline `style` attribute, and all text goes through maud's escaping.

mod axis;
mod band;
mod draw;
mod thin;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::axis::Scale;
pub(crate) use self::axis::{elapsed, short};
pub(crate) use self::band::Band;
pub(crate) use self::thin::keep_peaks;
use crate::core::time::Timestamp;

/// The style sheet of [`page`] and of every [`Plot`].
pub(crate) const CSS: &str = include_str!("page.css");

/// A whole document that stands alone. `head` is for more tags, such as a refresh.
pub(crate) fn page(title: &str, head: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(CSS)) }
                (head)
            }
            body { (body) }
        }
    }
}

/// A colour that reads on light and dark. As a CSS class it sets `--tone`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Tone {
    #[default]
    Blue,
    Orange,
    Green,
    Purple,
    Teal,
    Red,
    Grey,
}

impl Tone {
    /// For the nth of several lines. Red and grey are left for faults and backgrounds.
    pub(crate) fn nth(index: usize) -> Self {
        let tones = [Self::Blue, Self::Orange, Self::Green, Self::Purple, Self::Teal];
        tones[index % tones.len()]
    }

    pub(crate) fn class(self) -> &'static str {
        match self {
            Self::Blue => "blue",
            Self::Orange => "orange",
            Self::Green => "green",
            Self::Purple => "purple",
            Self::Teal => "teal",
            Self::Red => "red",
            Self::Grey => "grey",
        }
    }
}

/// One series. A value that is not finite leaves a gap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Line {
    label: String,
    tone: Tone,
    points: Vec<(f64, f64)>,
    stepped: bool,
    filled: bool,
    dashed: bool,
    ringed: bool,
    /// A title for each point, which then gets a dot.
    dots: Vec<String>,
}

impl Line {
    /// Straight from each point to the next. Points come in order of time, and may be many.
    pub(crate) fn new(
        label: impl Into<String>,
        tone: Tone,
        points: impl IntoIterator<Item = (Timestamp, f64)>,
    ) -> Self {
        let points = points.into_iter().map(|(time, value)| (time.secs_f64(), value)).collect();
        Self { label: label.into(), tone, points, ..Self::default() }
    }

    /// Each value holds until the next, and the last to the end of the plot.
    pub(crate) fn steps(
        label: impl Into<String>,
        tone: Tone,
        points: impl IntoIterator<Item = (Timestamp, f64)>,
    ) -> Self {
        Self { stepped: true, ..Self::new(label, tone, points) }
    }

    /// For [`Plot::against`]: a dot with a title at each `(x, y)`, in order of `x`.
    pub(crate) fn dots(
        label: impl Into<String>,
        tone: Tone,
        dots: impl IntoIterator<Item = ((f64, f64), String)>,
    ) -> Self {
        let (points, dots) = dots.into_iter().unzip();
        Self { label: label.into(), tone, points, dots, ..Self::default() }
    }

    pub(crate) fn filled(self) -> Self {
        Self { filled: true, ..self }
    }

    /// Draws its dots as rings, which point out a dot of another line.
    pub(crate) fn ringed(self) -> Self {
        Self { ringed: true, ..self }
    }

    pub(crate) fn dashed(self) -> Self {
        Self { dashed: true, ..self }
    }
}

/// A moment or a stretch of time that a plot points out.
#[derive(Clone, Debug)]
pub(crate) struct Mark {
    from: Timestamp,
    /// `None` for a moment.
    to: Option<Timestamp>,
    tone: Tone,
    title: String,
    link: Option<String>,
    legend: Option<&'static str>,
    stressed: bool,
}

impl Mark {
    /// A pin at the top of the plot. `title` shows on hover.
    pub(crate) fn at(time: Timestamp, tone: Tone, title: impl Into<String>) -> Self {
        Self { from: time, to: None, tone, title: title.into(), link: None, legend: None, stressed: false }
    }

    /// A shaded band behind the lines.
    pub(crate) fn band(from: Timestamp, to: Timestamp, tone: Tone, title: impl Into<String>) -> Self {
        Self { to: Some(to), ..Self::at(from, tone, title) }
    }

    /// The address is escaped but not vetted, so it must be the caller's own.
    pub(crate) fn link(self, address: impl Into<String>) -> Self {
        Self { link: Some(address.into()), ..self }
    }

    /// Makes a pin stand out from the others.
    pub(crate) fn stressed(self) -> Self {
        Self { stressed: true, ..self }
    }

    /// What marks of this kind are called in the legend.
    pub(crate) fn legend(self, name: &'static str) -> Self {
        Self { legend: Some(name), ..self }
    }
}

/// A figure as wide as its container. It is [`maud::Render`], so write `(plot)` in a template.
#[derive(Clone, Debug)]
pub(crate) struct Plot {
    title: String,
    x: Scale,
    x_label: Option<String>,
    logarithmic: bool,
    /// The vertical axis reaches at least this far.
    top: Option<f64>,
    bands: Vec<Band>,
    lines: Vec<Line>,
    marks: Vec<Mark>,
}

impl Plot {
    /// Against the time in UTC. What lies outside `from..to` is cut off.
    pub(crate) fn over_time(title: impl Into<String>, from: Timestamp, to: Timestamp) -> Self {
        Self::new(title.into(), Scale::clock(from, to), None)
    }

    /// Against the time since `from`, for data whose dates mean nothing.
    pub(crate) fn over_elapsed(title: impl Into<String>, from: Timestamp, to: Timestamp) -> Self {
        Self::new(title.into(), Scale::elapsed(from, to), None)
    }

    /// Against a quantity that runs from `from` to `to`.
    pub(crate) fn against(title: impl Into<String>, x_label: impl Into<String>, from: f64, to: f64) -> Self {
        Self::new(title.into(), Scale::linear(from, to), Some(x_label.into()))
    }

    fn new(title: String, x: Scale, x_label: Option<String>) -> Self {
        Self {
            title,
            x,
            x_label,
            logarithmic: false,
            top: None,
            bands: Vec::new(),
            lines: Vec::new(),
            marks: Vec::new(),
        }
    }

    /// Later lines are drawn over earlier ones.
    pub(crate) fn line(mut self, line: Line) -> Self {
        self.lines.push(line);
        self
    }

    /// It lies behind the lines.
    pub(crate) fn band(mut self, band: Band) -> Self {
        self.bands.push(band);
        self
    }

    pub(crate) fn marks(mut self, marks: impl IntoIterator<Item = Mark>) -> Self {
        self.marks.extend(marks);
        self
    }

    /// Makes room for values up to `top`, so that several plots can have one scale.
    pub(crate) fn up_to(self, top: f64) -> Self {
        Self { top: Some(top), ..self }
    }

    /// Values by powers of ten. Zero has a line of its own, at the bottom.
    pub(crate) fn logarithmic(self) -> Self {
        Self { logarithmic: true, ..self }
    }
}

#[cfg(test)]
mod tests {
    use maud::Render;

    use super::*;

    fn at(seconds: u32) -> Timestamp {
        Timestamp::from_secs_f64(1.8e9 + f64::from(seconds))
    }

    #[test]
    fn text_stays_text() {
        let hostile = "\"><script>";
        let plot = Plot::over_time(hostile, at(0), at(60))
            .line(Line::steps(hostile, Tone::Blue, [(at(0), 1.0)]))
            .marks([Mark::at(at(5), Tone::Red, hostile).link(hostile)]);
        let text = page(hostile, html! {}, plot.render()).into_string();
        assert!(!text.contains("<script") && text.contains("&quot;&gt;&lt;script&gt;"));
    }

    #[test]
    fn a_long_series_makes_a_small_figure_that_keeps_its_spike() {
        let points = (0..200_000).map(|n| (at(n), if n == 77_777 { 900.0 } else { f64::from(n % 7) }));
        let text =
            Plot::over_time("load", at(0), at(200_000)).line(Line::new("load", Tone::Blue, points)).render();
        assert!(text.0.len() < 60_000 && text.0.contains("load: 0 to 900"), "{} bytes", text.0.len());
    }

    #[test]
    fn odd_values_and_empty_ranges_draw_only_numbers() {
        for value in [0.0, 5e-324, f64::MAX, f64::NAN, f64::INFINITY] {
            for to in [at(0), at(60), Timestamp::NEVER] {
                let plot =
                    Plot::over_time("odd", at(0), to).line(Line::steps("a", Tone::Blue, [(at(0), value)]));
                for text in [plot.render().0, plot.logarithmic().render().0] {
                    assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
                }
            }
        }
    }
}
