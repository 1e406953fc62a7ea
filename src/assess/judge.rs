//! Judges one workload. The first third of its history is for a forecast to learn from, settings are
//! chosen on the second, and every figure that is claimed comes from the last.

use std::ops::Range;

use super::finding::{Finding, HeldOut, Lines, Row, Saving, Verdict};
use super::{History, Options, STEP, Workload};
use crate::core::number::Figure;
use crate::core::policy::{Check, ServicePolicy};
use crate::core::time::{Span, Timestamp};
use crate::simulate::Mismatch;
use crate::simulate::period::Period;
use crate::simulate::report::advice::as_written;
use crate::simulate::report::columns::percent;
use crate::simulate::report::course::{Points, buckets};
use crate::simulate::report::{Agreement, Counts, Run, Score};
use crate::simulate::service::trial::{Signal, Trial, rounded, target_of, with_forecast};

const DEFAULT_STARTUP: Span = Span::minutes(1);
/// With less, a third of it says nothing.
const SHORTEST_HISTORY: Span = Span::hours(6);
/// A policy that learns nothing is started this long before the held-out part.
const LEAD_IN: Span = Span::hours(1);
/// The HPA's tolerance already lets a task carry this much over its target.
const TOLERATED: f64 = 1.1;
/// A target above what a task requests is taken to leave this much of its capacity in use.
const BUSIEST_TARGET: f64 = 0.9;
/// Higher targets that are tried, as multiples of the present one.
const RAISES: [f64; 7] = [1.1, 1.2, 1.35, 1.5, 1.75, 2.0, 3.0];
const RISKS: [f64; 8] = [0.0002, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1];
/// A smaller saving is within the model's error.
const LEAST_SAVING: f64 = 0.03;
/// A shortfall is no worse than another within this factor, plus a share of the load that nobody would notice.
const HARM_SLACK: f64 = 1.05;
const UNNOTICED: f64 = 1e-4;
/// A workload that is short of this share of its load has a problem, and `safer` at least halves it.
const NOTICED: f64 = 1e-3;
/// With the load hidden for more of the time than this, the record says too little of it.
const MOST_SATURATED: f64 = 0.05;
const MONTH: Span = Span::hours(24 * 30);
const BUCKETS: usize = 168;

/// A policy that did well on the earlier part.
struct Candidate {
    setting: String,
    policy: ServicePolicy,
    /// A run of it over the whole history. For a raised target that is the model's, which is far cheaper.
    run: Run,
}

pub(crate) fn judge(workload: &Workload, history: &History, options: &Options) -> Finding {
    let (policy, time) = (&workload.policy, &history.time);
    let lines =
        Lines { from: time.start, to: time.end, recorded: means(&history.counts, time), ..Lines::default() };
    let mut finding = Finding {
        name: policy.service.to_string(),
        verdict: Verdict::NotSimulated,
        recorded: Some(history.recorded(policy)),
        policy: Some(as_written(policy)),
        notes: history.notes.clone(),
        lines: Some(lines),
        ..Finding::default()
    };
    let simulated = match &history.signals {
        Err(cause) => Err(cause.clone()),
        Ok(_) if time.end - time.start < SHORTEST_HISTORY => {
            Err(format!("It has under {SHORTEST_HISTORY} of history."))
        }
        Ok(signals) => {
            let judge = Judge::new(workload, history, signals, options, &mut finding.notes);
            judge.simulate(&mut finding).map_err(|mismatch| mismatch.to_string())
        }
    };
    if let Err(cause) = simulated {
        finding.reason = cause;
    }
    finding.notes.extend(workload.notes.iter().map(|note| format!("Import: {note}.")));
    finding
}

fn means(counts: &[Counts], time: &Range<Timestamp>) -> Points {
    let points: Points = counts.iter().map(|counts| (counts.time, counts.desired.into())).collect();
    let first = points.first().map_or(time.end, |(time, _)| *time);
    buckets(&points, time, BUCKETS).0.into_iter().filter(|(time, _)| *time >= first).collect()
}

fn is_no_worse(new: &Score, old: &Score) -> bool {
    new.harm() <= old.harm() * HARM_SLACK + UNNOTICED
}

fn saves(new: &Score, old: &Score) -> bool {
    new.cost < old.cost * (1.0 - LEAST_SAVING) && is_no_worse(new, old)
}

fn is_safer(new: &Score, old: &Score) -> bool {
    old.harm() >= NOTICED && new.harm() <= old.harm() / 2.0
}

struct Judge<'a> {
    workload: &'a Workload,
    history: &'a History,
    trial: Trial<'a>,
    first: &'a Signal,
    target: f64,
    interval: Span,
}

impl<'a> Judge<'a> {
    fn new(
        workload: &'a Workload,
        history: &'a History,
        signals: &'a [Signal],
        options: &Options,
        notes: &mut Vec<String>,
    ) -> Self {
        let (first, time) = (&signals[0], &history.time);
        let target = target_of(&workload.policy, &first.metric).unwrap_or(1.0);
        let (capacity, basis) =
            match (options.capacities.get(workload.policy.service.as_str()), first.request) {
                (Some(stated), _) => (*stated, "as stated"),
                (None, Some(request)) if request * BUSIEST_TARGET >= target => {
                    (request, "which is what it requests")
                }
                (None, _) => (target * TOLERATED, "which is its target and the HPA's tolerance"),
            };
        let capacity = rounded(capacity.min(first.ceiling.unwrap_or(f64::MAX)));
        let (startup, source) = match (options.startup, history.startup()) {
            (Some(stated), _) => (stated, "as stated"),
            (None, Some(measured)) => (measured, "going by the record"),
            (None, None) => (DEFAULT_STARTUP, "by default"),
        };
        notes.push(format!("A task carries {} of {}, {basis} (--capacity).", Figure(capacity), first.metric));
        notes.push(format!("A task starts in {startup}, {source} (--startup)."));
        let whole = Period::new(time.start, time.end);
        let period = Period { from: whole.split - (whole.to - whole.split), ..whole };
        let trial = Trial { signals, counts: &history.counts, capacity, startup, period };
        Self { workload, history, trial, first, target, interval: options.interval }
    }

    fn simulate(&self, finding: &mut Finding) -> Result<(), Mismatch> {
        let (Workload { policy, peer, .. }, History { time, counts, cores, .. }) =
            (self.workload, self.history);
        let Period { split, to, .. } = self.trial.period;
        let recorded = Trial { period: Period::new(time.start, to), ..self.trial }.recorded(policy).score;
        let saturated = self.trial.saturated();
        if let Some(figures) = &mut finding.recorded {
            figures.time_short = recorded.time_short.map(|short| short.max(saturated));
            figures.time_saturated = self.first.ceiling.map(|_| saturated);
        }
        if saturated > 0.0 {
            let hidden =
                format!("Its tasks were at their limit {} of the time, which hid load.", percent(saturated));
            finding.notes.insert(0, hidden + " Every row's true shortfall is higher.");
        }

        let model = self.trial.run_peer(peer, policy);
        let [whole, held_out] =
            [time.start, split].map(|from| Agreement::between(counts, &model.course.counts, from..to));
        let agreement = if whole.agrees && !held_out.agrees { held_out } else { whole };
        let imported = self.trial.run_policy(policy, split - LEAD_IN, STEP)?;
        let mut rows = vec![
            Row { commands: None, ..Row::new("recorded", "", recorded.later(), *cores) },
            Row::new("model", peer.name(), model.score.later(), *cores),
            Row::new("imported", "", imported.score.later(), *cores),
        ];
        finding.model = Some(agreement);
        if let Some(lines) = &mut finding.lines {
            lines.need = buckets(&self.first.load.samples, time, BUCKETS).0;
            lines.need.iter_mut().for_each(|(_, load)| *load /= self.trial.capacity);
            lines.model = means(&model.course.counts, time);
        }

        (finding.verdict, finding.reason) = if saturated > MOST_SATURATED {
            (
                Verdict::Unverified,
                format!(
                    "Saturation hid its load {} of the time. Raise max or the limit first.",
                    percent(saturated)
                ),
            )
        } else if !agreement.agrees {
            let causes = "Its settings may have changed, or something else may set its count.";
            (
                Verdict::Unverified,
                format!("The {} model does not reproduce the record: {agreement}. {causes}", peer.name()),
            )
        } else {
            self.compare(&model.score, &recorded, &mut rows, finding)?
        };
        finding.held_out = Some(HeldOut { from: split, to, rows });
        Ok(())
    }

    /// Chooses a policy on the earlier part, and sees what it gains on the later.
    fn compare(
        &self,
        model: &Score,
        recorded: &Score,
        rows: &mut Vec<Row>,
        finding: &mut Finding,
    ) -> Result<(Verdict, String), Mismatch> {
        let (History { time, cores, .. }, Period { split, to, .. }) = (self.history, self.trial.period);
        if finding.recorded.as_ref().is_some_and(|figures| figures.time_at_min > 1.0 - UNNOTICED)
            && model.harm() < NOTICED
        {
            let min = self.workload.policy.min();
            return Ok((
                Verdict::NoGain,
                format!("It never left its min of {min}. Only a lower min or a smaller request would save."),
            ));
        }
        let retuned = self.raise_target(model);
        let retuned_later = retuned.as_ref().map(|own| own.run.score.later().clone());
        rows.extend(
            retuned.iter().map(|own| Row::new("model_retuned", &own.setting, own.run.score.later(), *cores)),
        );
        let rank = |own: &Candidate| {
            (!saves(own.run.score.earlier(), model.earlier()), own.run.score.earlier().cost)
        };
        let candidates = retuned.into_iter().chain(self.forecast(model)?);
        let Some(Candidate { setting, policy, run }) =
            candidates.min_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)))
        else {
            return Ok((Verdict::NoGain, "No policy that was tried beat the present one.".into()));
        };
        let is_forecast = !run.model;
        let run = if is_forecast { run } else { self.trial.run_policy(&policy, split - LEAD_IN, STEP)? };
        let (best, model) = (run.score.later(), model.later());
        rows.push(Row::new("best", &setting, best, *cores));
        if let Some(lines) = &mut finding.lines {
            lines.best =
                means(&run.course.counts, time).into_iter().filter(|(time, _)| *time >= split).collect();
        }

        let verdict = if saves(best, model) && best.cost < recorded.later().cost {
            Verdict::Saves
        } else if is_safer(best, model) {
            Verdict::Safer
        } else {
            return Ok((
                Verdict::NoGain,
                format!("The best policy on the earlier part ({setting}) gained nothing on the later."),
            ));
        };
        let months = (to - split).secs_f64() / MONTH.secs_f64();
        let share = if model.cost > 0.0 { 1.0 - best.cost / model.cost } else { 0.0 };
        let core_hours_a_month = cores.map(|cores| cores * (model.cost - best.cost) / months);
        let retuned = retuned_later.filter(|retuned| saves(retuned, model));
        let by_target_alone = retuned.map_or(0.0, |retuned| 1.0 - retuned.cost / model.cost);
        finding.saving = Some(Saving { share, by_target_alone, core_hours_a_month, money_a_month: None });
        finding.policy = Some(as_written(&policy));
        finding.history =
            is_forecast.then(|| (self.first.metric.to_string(), self.first.load.samples.clone()));
        let alone = match by_target_alone {
            0.0 => String::new(),
            share => {
                format!(" A higher target alone would save {} on the present autoscaler.", percent(share))
            }
        };
        Ok((
            verdict,
            format!(
                "With {setting}, shortfall goes from {} to {}.{alone}",
                percent(model.harm()),
                percent(best.harm())
            ),
        ))
    }

    /// The highest target at which the present autoscaler would have been no more short.
    fn raise_target(&self, model: &Score) -> Option<Candidate> {
        // An HPA takes only whole percentages.
        let tidy = |target: f64| if target >= 10.0 { rounded(target).round() } else { rounded(target) };
        let targets = RAISES.map(|raise| tidy(self.target * raise));
        let targets: Vec<_> =
            targets.into_iter().filter(|target| *target <= self.trial.capacity * BUSIEST_TARGET).collect();
        let mut best = None;
        // A binary search, whose last success is its answer.
        let _ = targets.partition_point(|target| {
            let mut policy = self.workload.policy.clone();
            for check in &mut policy.checks {
                match check {
                    Check::Average(check) if check.metric == self.first.metric => check.target.0 = *target,
                    Check::Total(check) if check.metric == self.first.metric => check.per_task.0 = *target,
                    _ => {}
                }
            }
            let run = self.trial.run_peer(&self.workload.peer, &policy);
            let is_safe = is_no_worse(run.score.earlier(), model.earlier());
            if saves(run.score.earlier(), model.earlier()) {
                best = Some(Candidate { setting: format!("target {}", Figure(*target)), policy, run });
            }
            is_safe
        });
        best
    }

    /// A forecast that accepts less overload than the present autoscaler had. Its runs are most of
    /// the work, so there are at most two.
    fn forecast(&self, model: &Score) -> Result<Option<Candidate>, Mismatch> {
        let (Signal { metric, is_per_task, .. }, imported) = (self.first, &self.workload.policy);
        let is_total = imported
            .checks
            .iter()
            .any(|check| matches!(check, Check::Total(total) if total.metric == *metric));
        if !is_total && !is_per_task {
            return Ok(None);
        }
        let accepted = model.earlier().time_short.unwrap_or_default() / 2.0;
        let level = RISKS.partition_point(|risk| *risk <= accepted).saturating_sub(1);
        for risk in itertools::Itertools::dedup([level, level.saturating_sub(3)].into_iter())
            .map(|level| RISKS[level])
        {
            let Some(mut policy) = with_forecast(imported, metric, self.trial.capacity, risk) else { break };
            policy.startup = Some(self.trial.startup);
            let run = self.trial.run_policy(&policy, Timestamp::EPOCH, self.interval)?;
            let (new, old) = (run.score.earlier(), model.earlier());
            if saves(new, old) || is_safer(new, old) {
                return Ok(Some(Candidate { setting: format!("forecast at risk {risk}"), policy, run }));
            }
            // A lower risk costs more, so it can only help where this one was too short, or to be safer.
            if !(saves(&Score { shortfall: old.shortfall, ..new.clone() }, old) || old.harm() >= NOTICED) {
                break;
            }
        }
        Ok(None)
    }
}
