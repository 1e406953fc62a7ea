//! When the platform would have refused a command, going by when it did.

use crate::core::record::Direction;
use crate::core::time::{Span, Timestamp};

/// What Nomad speaks of while the deployment of the last change is still under way.
const DEPLOYING: &str = "deployment";
/// So that a refusal at the very end of a recorded span is inside it.
const MARGIN: Span = Span::millis(500);

/// The platform's answer to a command.
#[derive(Clone, Debug)]
pub(crate) struct Answer {
    /// When the command was sent.
    pub time: Timestamp,
    pub direction: Direction,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Refusals {
    /// How long the platform refuses the next change after a scale-out, and after a scale-in.
    pub after_up: Span,
    pub after_down: Span,
    /// When it refused everything, for causes that had nothing to do with the commands.
    pub outages: Vec<(Timestamp, Timestamp)>,
}

impl Refusals {
    pub(crate) fn learn(answers: &[Answer]) -> Self {
        let (mut outages, mut after_up, mut after_down) = (Vec::new(), Vec::new(), Vec::new());
        // Each run is an accepted command and the refusals that followed it.
        for run in answers.chunk_by(|_, next| next.error.is_some()) {
            let (accepted, refused) = run.split_at(usize::from(run[0].error.is_none()));
            let (Some(first), Some(last)) = (refused.first(), refused.last()) else { continue };
            let is_deploying =
                |answer: &Answer| answer.error.as_ref().is_some_and(|error| error.contains(DEPLOYING));
            match accepted.first().filter(|_| refused.iter().all(is_deploying)) {
                Some(change) => match change.direction {
                    Direction::Up => after_up.push(last.time - change.time + MARGIN),
                    Direction::Down => after_down.push(last.time - change.time + MARGIN),
                },
                None => outages.push((first.time - MARGIN, last.time + MARGIN)),
            }
        }
        // A refusal only shows that a deployment took at least so long, so the estimate leans high.
        let upper_quartile = |mut spans: Vec<Span>| {
            spans.sort();
            spans.get(spans.len() * 3 / 4).copied().unwrap_or_default()
        };
        Self { after_up: upper_quartile(after_up), after_down: upper_quartile(after_down), outages }
    }

    pub(crate) fn after(&self, from: u32, to: u32) -> Span {
        if to > from { self.after_up } else { self.after_down }
    }

    pub(crate) fn is_outage(&self, now: Timestamp) -> bool {
        let begun = self.outages.partition_point(|(from, _)| *from <= now);
        self.outages[..begun].last().is_some_and(|(_, to)| now < *to)
    }

    /// What every run is held to.
    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        let deployment = |change: &str, span: Span| {
            let span = span.whole_seconds();
            (span > Span::ZERO)
                .then(|| format!("As in the log, commands are refused for {span} after a {change}."))
        };
        let outages =
            format!("Commands fail in the {} spans in which they failed in the log.", self.outages.len());
        let outages = (!self.outages.is_empty()).then_some(outages);
        [deployment("scale-out", self.after_up), deployment("scale-in", self.after_down), outages]
            .into_iter()
            .flatten()
    }
}
