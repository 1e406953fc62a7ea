//! The whole fleet, ranked, for a terminal and as files to apply.

use std::fmt::{self, Write};

use itertools::Itertools;
use serde::Serialize;

use super::finding::{Finding, Verdict};
use crate::core::time::{Span, Timestamp};
use crate::plot::{elapsed, short};
use crate::simulate::report::advice::yaml;
use crate::simulate::report::columns::{Grid, amount, percent};

#[derive(Debug, Serialize)]
pub(crate) struct Assessment {
    pub from: Timestamp,
    pub to: Timestamp,
    /// Of one core for an hour.
    pub price: Option<f64>,
    pub total: Total,
    pub workloads: Vec<Finding>,
    /// What was taken for granted.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Total {
    /// What the fleet requested over the whole period.
    pub core_hours: f64,
    pub money: Option<f64>,
    /// Over the workloads with the verdict `saves`.
    pub saved_core_hours_a_month: f64,
    pub saved_money_a_month: Option<f64>,
    /// The core-hours of those that higher targets would save on the present autoscalers.
    pub by_target_alone: f64,
    /// Over the workloads with the verdict `safer`.
    pub added_core_hours_a_month: f64,
}

/// Text from manifests and servers must not move the cursor, or end a comment.
fn one_line(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'),
        " ",
    )
}

impl Assessment {
    pub(crate) fn new(
        from: Timestamp,
        to: Timestamp,
        mut workloads: Vec<Finding>,
        price: Option<f64>,
        interval: Span,
    ) -> Self {
        let money = |core_hours: f64| price.map(|price| price * core_hours);
        for saving in workloads.iter_mut().filter_map(|finding| finding.saving.as_mut()) {
            saving.money_a_month = saving.core_hours_a_month.and_then(money);
        }
        let saved = |finding: &Finding| {
            finding.saving.and_then(|saving| saving.core_hours_a_month).unwrap_or_default()
        };
        let cost = |finding: &Finding| {
            finding.recorded.as_ref().and_then(|recorded| recorded.core_hours).unwrap_or_default()
        };
        workloads.sort_by(|a, b| {
            let by_size = saved(b).total_cmp(&saved(a)).then(cost(b).total_cmp(&cost(a)));
            a.verdict.cmp(&b.verdict).then(by_size).then_with(|| a.name.cmp(&b.name))
        });
        let core_hours = workloads.iter().map(cost).fold(0.0, |sum, own| sum + own);
        let sum = |verdict, figure: &dyn Fn(&Finding) -> f64| {
            workloads
                .iter()
                .filter(|finding| finding.verdict == verdict)
                .fold(0.0, |sum, own| sum + figure(own))
        };
        let by_target = |finding: &Finding| {
            finding
                .saving
                .map_or(0.0, |saving| saved(finding) * (saving.by_target_alone / saving.share).min(1.0))
        };
        let (by_target_alone, added) =
            (sum(Verdict::Saves, &by_target), sum(Verdict::Safer, &|own| -saved(own)));
        let saved = sum(Verdict::Saves, &saved);
        let total = Total {
            core_hours,
            money: money(core_hours),
            saved_core_hours_a_month: saved,
            saved_money_a_month: money(saved),
            by_target_alone,
            added_core_hours_a_month: added,
        };
        let notes = vec![
            "Policies were chosen on the first two thirds of each history. Their figures are from the last third.".into(),
            "They are set against a model of the present autoscaler, and only where that model reproduces the record.".into(),
            "Core-hours are what tasks request. They save money only if nodes go too.".into(),
            "Short means load above what the ready tasks request. Latency is not modelled.".into(),
            format!("A forecast got one sample every {interval} (--interval), and the model one every 15s."),
        ];
        Self { from, to, price, total, workloads, notes }
    }

    pub(crate) fn all_failed(&self) -> bool {
        self.workloads.iter().all(|finding| finding.verdict == Verdict::Failed)
    }

    pub(super) fn heading(&self) -> String {
        format!("{} workloads, over {} to {}", self.workloads.len(), elapsed(self.to - self.from), self.to)
    }

    pub(super) fn summary(&self) -> Vec<String> {
        let modelled = || self.workloads.iter().filter_map(|finding| finding.model);
        let (agreeing, modelled) = (modelled().filter(|model| model.agrees).count(), modelled().count());
        let verdicts = self.workloads.chunk_by(|a, b| a.verdict == b.verdict);
        let verdicts =
            verdicts.map(|alike| format!("{} {}", alike[0].verdict.words(), alike.len())).join(", ");
        let worth = |money: Option<f64>| money.map(|money| format!(", worth {money:.2}")).unwrap_or_default();
        let Total { core_hours, money, saved_core_hours_a_month: saved, saved_money_a_month, .. } =
            self.total;
        let mut sentences = vec![
            format!(
                "The model of the present autoscaler reproduces the recorded counts of {agreeing} of {modelled} simulated workloads."
            ),
            format!(
                "The fleet requested {} core-hours{}. Verdicts: {verdicts}.",
                amount(core_hours),
                worth(money)
            ),
            format!(
                "The policies that save would free {} core-hours a month{}.",
                amount(saved),
                worth(saved_money_a_month)
            ),
        ];
        let Total { by_target_alone, added_core_hours_a_month: added, .. } = self.total;
        if by_target_alone > 0.0 {
            let share = percent(by_target_alone / saved);
            sentences.push(format!("Higher targets on the present autoscalers would free {share} of that."));
        }
        if added > 0.0 {
            sentences.push(format!("The safer policies would add {} core-hours a month.", amount(added)));
        }
        sentences
    }

    pub(super) fn grid(&self) -> Grid {
        let mut header = vec![
            "workload",
            "verdict",
            "core-hours",
            "short",
            "at max",
            "at min",
            "flaps/day",
            "model error",
            "imported",
            "best",
            "saved/month",
        ];
        header.extend(self.price.map(|_| "money/month"));
        let row = |finding: &Finding| {
            let (recorded, saving) = (finding.recorded.as_ref(), finding.saving);
            let change = |name| {
                let (row, model) = (finding.row(name)?, finding.row("model")?);
                let is_sound = finding.verdict != Verdict::Unverified && model.task_hours > 0.0;
                is_sound.then(|| format!("{:+.0}%", (row.task_hours / model.task_hours - 1.0) * 100.0))
            };
            let cells = [
                Some(one_line(&finding.name)),
                Some(finding.verdict.words().into()),
                recorded.and_then(|recorded| recorded.core_hours).map(amount),
                recorded.and_then(|recorded| recorded.time_short).map(percent),
                recorded.map(|recorded| percent(recorded.time_at_max)),
                recorded.map(|recorded| percent(recorded.time_at_min)),
                recorded.map(|recorded| short(recorded.flaps_a_day.round())),
                finding.model.map(|model| percent(model.count_error)),
                change("imported"),
                saving.and(change("best")),
                saving.and_then(|saving| saving.core_hours_a_month).map(|saved| format!("{saved:.0}")),
                saving.and_then(|saving| saving.money_a_month).map(|money| format!("{money:.2}")),
            ];
            cells.into_iter().take(header.len()).map(Option::unwrap_or_default).collect()
        };
        Grid { rows: self.workloads.iter().map(row).collect(), header, words: 2 }
    }

    /// A policy file: the recommended policy of each workload, or else its imported one.
    pub(crate) fn policies(&self) -> String {
        let document = |finding: &Finding| {
            let remarks = [format!("{}: {}", finding.verdict.words(), finding.reason)]
                .into_iter()
                .chain(finding.notes.clone());
            let comments = remarks.map(|remark| format!("# {}\n", one_line(&remark))).join("");
            Some(comments + yaml(finding.policy.as_ref()?).as_str())
        };
        self.workloads.iter().filter_map(document).join("---\n")
    }

    /// For each recommended forecast, its target, its metric and a CSV of time and load.
    pub(crate) fn histories(&self) -> impl Iterator<Item = (&str, &str, String)> {
        self.workloads.iter().filter_map(|finding| {
            let (metric, samples) = finding.history.as_ref()?;
            let mut text = String::from("time,load\n");
            for (time, load) in samples {
                let _ = writeln!(text, "{},{}", time.secs(), crate::core::number::Figure(*load));
            }
            Some((finding.name.as_str(), metric.as_str(), text))
        })
    }
}

impl fmt::Display for Assessment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{}\n\n{}\n", self.heading(), self.summary().join("\n"), self.grid())?;
        for finding in &self.workloads {
            let saturated = finding.recorded.as_ref().and_then(|recorded| recorded.time_saturated);
            let hidden = saturated.filter(|share| *share > 0.0 && finding.verdict != Verdict::Unverified);
            let hidden = hidden.map(|share| format!(" Saturation hid load {} of the time.", percent(share)));
            writeln!(
                f,
                "{}: {}{}",
                one_line(&finding.name),
                one_line(&finding.reason),
                hidden.unwrap_or_default()
            )?;
        }
        writeln!(f, "\n{}", self.notes.join("\n"))
    }
}
