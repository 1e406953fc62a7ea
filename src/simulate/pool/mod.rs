//! A pool of nodes under a stream of tasks.

mod autoscaler;
mod cluster;
mod history;
mod karpenter;
mod meter;
mod ours;
mod sources;
mod tuning;
mod workload;

use itertools::Itertools;

use self::autoscaler::ClusterAutoscaler;
use self::cluster::{Cluster, Happening};
pub use self::history::History;
use self::karpenter::Karpenter;
use self::meter::Meter;
pub use self::sources::Durations;
use self::workload::{Job, Workload};
use super::period::Period;
use super::report::{Advice, Change, Course, Kind, OURS, Reproduction, Run, Score, UNCHANGED};
use super::service::{self, Sampling};
use super::{Mismatch, Progress, Report, Settings, sweep};
use crate::core::name::Name;
use crate::core::policy::{Mode, PoolPolicy, ServicePolicy};
use crate::core::time::{Span, Timestamp};
use crate::trace::{LoadTrace, TaskTrace};

/// How long a run goes on after its last task, so that nodes which linger are paid for.
const TAIL: Span = Span::minutes(30);
/// Tasks that wait in a pool where nothing has happened for this long will never start.
const PATIENCE: Span = Span::hours(24);

/// A new size for a group.
struct Order {
    group: usize,
    to: u32,
    remove: Vec<usize>,
    reason: String,
}

trait Controller {
    /// When to call [`Self::act`] if nothing else happens.
    fn wakes_at(&self) -> Timestamp;

    /// It is called after every change, and again after each answer that is not empty.
    fn act(&mut self, cluster: &Cluster<'_>, news: &[Happening], now: Timestamp) -> Vec<Order>;
}

/// Runs `policy` on a trace of batch tasks.
pub fn simulate(
    policy: &PoolPolicy,
    trace: &TaskTrace,
    durations: Durations,
    settings: &Settings,
    progress: &Progress,
) -> Result<Report, Mismatch> {
    Study::new(policy, sources::of_trace(policy, trace, durations, settings)?, settings, progress)?.report()
}

/// Runs `policy` under services that each follow a trace of load. They are run first and alone,
/// so their counts do not depend on how long their tasks wait.
pub fn simulate_services(
    policy: &PoolPolicy,
    services: &[&ServicePolicy],
    trace: &LoadTrace,
    sampling: &Sampling,
    settings: &Settings,
    progress: &Progress,
) -> Result<Report, Mismatch> {
    let alone =
        Settings { capacity: settings.capacity, item_time: settings.item_time, ..Settings::default() };
    let mut tasks = Vec::new();
    for policy in services {
        let report = service::simulate(policy, trace.clone(), sampling, &alone, progress)?;
        sources::add_service(&mut tasks, policy, &report.runs[0].course.counts, trace.end())?;
    }
    let mut workload = Workload::new(policy, tasks, Some((trace.start(), trace.end())), settings)?;
    let names = services.iter().map(|policy| &policy.service).join(", ");
    workload
        .notes
        .push(format!("The tasks are those that the trace's load makes {names} start. They can be moved."));
    workload.notes.extend(trace.notes.iter().cloned());
    workload.dated = trace.dated;
    Study::new(policy, workload, settings, progress)?.report()
}

/// Runs `policy` on the tasks that the pool really had.
pub fn backtest(
    policy: &PoolPolicy,
    history: History,
    settings: &Settings,
    progress: &Progress,
) -> Result<Report, Mismatch> {
    let study = Study::new(policy, history.workload(policy, settings)?, settings, progress)?;
    let (mut report, recorded) = (study.report()?, history.recorded(policy, &study.workload, study.period));
    if let Some(old) = history.policy_in_force() {
        // Costs compare only at one set of prices.
        let mut old = old.clone();
        for group in &mut old.groups {
            group.cost =
                policy.groups.iter().find(|new| new.name == group.name).map_or(group.cost, |new| new.cost);
        }
        let as_it_was =
            Settings { skip: settings.skip, scheduler: settings.scheduler, ..Settings::default() };
        if let Ok(again) =
            history.workload(&old, &as_it_was).and_then(|tasks| Study::new(&old, tasks, &as_it_was, progress))
        {
            progress.expect_runs(1);
            let run = Run { name: UNCHANGED, ..again.run_policy(&old, String::new()).0 };
            let time = study.period.from..study.period.to;
            report.reproduction = Some(Reproduction::new(&recorded, run, old.mode == Mode::Shadow, time));
        }
    }
    report.unknowns = history.unknowns();
    report.runs.insert(0, recorded);
    Ok(report)
}

struct Study<'a> {
    policy: &'a PoolPolicy,
    workload: Workload,
    period: Period,
    settings: &'a Settings,
    progress: &'a Progress,
}

impl<'a> Study<'a> {
    fn new(
        policy: &'a PoolPolicy,
        workload: Workload,
        settings: &'a Settings,
        progress: &'a Progress,
    ) -> Result<Self, Mismatch> {
        let period = settings.period(workload.start, workload.end)?;
        Ok(Self { policy, workload, period, settings, progress })
    }

    fn report(&self) -> Result<Report, Mismatch> {
        let Settings { compare, tune, unneeded_time, .. } = *self.settings;
        let variants = if tune { tuning::variants(self.policy, &self.workload) } else { Vec::new() };
        let swept_models: Vec<_> =
            [0, 1, 2, 5, 10, 20].map(Span::minutes).into_iter().filter(|_| tune && compare).collect();
        self.progress.expect_runs(1 + 2 * usize::from(compare) + variants.len() + swept_models.len());

        let (ours, warnings) = self.run_policy(self.policy, String::new());
        let model = compare.then(|| self.run_model(unneeded_time.unwrap_or(autoscaler::UNNEEDED_TIME)));
        let karpenter = compare.then(|| self.run_karpenter());
        let mut tuning = sweep::in_parallel(&variants, |(setting, policy)| {
            self.run_policy(policy, setting.clone()).0.without_course()
        });
        let advice = Advice::choose(&ours, &tuning, variants.iter().map(|(_, policy)| policy));
        tuning
            .extend(sweep::in_parallel(&swept_models, |unneeded| self.run_model(*unneeded).without_course()));

        let matched = model.as_ref().and_then(|model| self.match_wait(&ours, model));
        let runs: Vec<_> = [ours].into_iter().chain(matched).chain(model).chain(karpenter).collect();
        let ends = runs.iter().filter_map(|run| run.course.counts.last()).map(|counts| counts.time);
        let notes =
            self.workload.notes.iter().cloned().chain(self.settings.notes(self.policy.mode == Mode::Shadow));
        Ok(Report {
            target: self.policy.pool.clone(),
            kind: Kind::Pool,
            from: self.workload.start,
            to: ends.fold(self.workload.end, Timestamp::max),
            dated: self.workload.dated,
            notes: notes.chain(warnings).collect(),
            runs,
            tuning: sweep::curves(tuning),
            held_out_from: tune.then_some(self.period.split),
            advice,
            reproduction: None,
            unknowns: Vec::new(),
            commands: None,
            need: self.workload.need(),
        })
    }

    fn run_policy(&self, policy: &PoolPolicy, setting: String) -> (Run, Vec<String>) {
        let mut core = ours::Core::new(policy, &self.workload, self.settings.startup);
        let (score, course, warning) = self.run(&mut core);
        (
            Run { name: OURS, model: false, setting, score, course },
            core.finish().into_iter().chain(warning).collect(),
        )
    }

    fn run_model(&self, unneeded: Span) -> Run {
        let (score, course, _) = self.run(&mut ClusterAutoscaler::new(&self.workload, unneeded));
        Run {
            name: "cluster-autoscaler",
            model: true,
            setting: format!("unneeded time {unneeded}"),
            score,
            course,
        }
    }

    fn run_karpenter(&self) -> Run {
        let (score, course, _) = self.run(&mut Karpenter::new(self.workload.start));
        Run { name: "Karpenter", model: true, setting: "defaults".into(), score, course }
    }

    fn run(&self, controller: &mut dyn Controller) -> (Score, Course, Option<String>) {
        let Workload { start, end, groups, is_cut_off, .. } = &self.workload;
        let mut cluster = Cluster::new(&self.workload, self.settings.scheduler);
        let (mut meter, mut progress) = (Meter::new(self.period), self.progress.start_run(*start, *end));
        let (mut now, mut last_news) = (*start, *start);
        loop {
            cluster.advance(now);
            loop {
                let news = cluster.take_news();
                last_news = if news.is_empty() { last_news } else { now };
                meter.hear(&cluster, &news, now);
                let orders = controller.act(&cluster, &news, now);
                if orders.is_empty() {
                    break;
                }
                for Order { group, to, remove, reason } in orders {
                    let target = Name::of_group(&self.policy.pool, &groups[group].name);
                    meter.course.changes.push(Change {
                        time: now,
                        target,
                        from: cluster.sizes[group],
                        to,
                        reason,
                    });
                    cluster.resize(group, to, &remove, now);
                }
            }
            let stop = match cluster.idle_since() {
                _ if *is_cut_off => *end,
                Some(since) => since.max(*end) + TAIL,
                None if cluster.next_event() == Timestamp::NEVER => last_news + PATIENCE,
                None => Timestamp::NEVER,
            };
            now = cluster.next_event().min(controller.wakes_at());
            progress.reach(now);
            if now >= stop {
                let stranded = cluster.pending.len();
                let warning =
                    (stranded > 0).then(|| format!("Tasks that still had no node at the end: {stranded}."));
                let (mut score, course) = meter.finish(stop);
                score.moved = self.workload.jobs.iter().any(Job::is_movable).then_some(cluster.totals.moved);
                return (score, course, warning);
            }
        }
    }

    /// The first setting, from thrifty to lavish, whose mean and 95th-percentile waits are no longer than
    /// `model`'s. `None` where those of `ours` already are, or no setting's.
    fn match_wait(&self, ours: &Run, model: &Run) -> Option<Run> {
        let mean = |run: &Run| run.score.wait.map_or(0.0, |wait| wait.mean);
        let is_as_quick = |run: &Run| run.score.harm() <= model.score.harm() && mean(run) <= mean(model);
        let ladder = tuning::ladder(self.policy, &self.workload).into_iter().filter(|_| !is_as_quick(ours));
        let mut runs = ladder.map(|(setting, policy)| {
            self.progress.expect_runs(1);
            self.run_policy(&policy, format!("for equal wait: {setting}")).0.without_course()
        });
        runs.find(is_as_quick)
    }
}
