//! A pool of nodes under a stream of tasks.

mod autoscaler;
mod cluster;
mod meter;
mod ours;
mod workload;

use itertools::iproduct;

use self::autoscaler::ClusterAutoscaler;
use self::cluster::{Cluster, Happening};
use self::meter::Meter;
pub use self::workload::Durations;
use self::workload::Workload;
use super::report::{Change, Course, Kind, OURS, Run, Score};
use super::{Mismatch, Progress, Report, Settings, sweep};
use crate::core::name::Name;
use crate::core::number::{Amount, Measure};
use crate::core::policy::{Mode, PoolPolicy};
use crate::core::time::{Span, Timestamp};
use crate::trace::TaskTrace;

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

pub fn simulate(
    policy: &PoolPolicy,
    trace: &TaskTrace,
    durations: Durations,
    settings: &Settings,
    progress: &Progress,
) -> Result<Report, Mismatch> {
    Study::new(policy, Workload::of_trace(policy, trace, durations, settings)?, settings, progress)?.report()
}

struct Study<'a> {
    policy: &'a PoolPolicy,
    workload: Workload,
    scored_from: Timestamp,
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
        let scored_from = settings.scored_from(workload.start, workload.end)?;
        Ok(Self { policy, workload, scored_from, settings, progress })
    }

    fn report(&self) -> Result<Report, Mismatch> {
        let Settings { compare, tune, unneeded_time, .. } = *self.settings;
        let variants = if tune { self.variants() } else { Vec::new() };
        let swept_models: Vec<_> =
            [0, 1, 2, 5, 10, 20].map(Span::minutes).into_iter().filter(|_| tune && compare).collect();
        self.progress.expect_runs(1 + usize::from(compare) + variants.len() + swept_models.len());

        let (ours, warnings) = self.run_policy(self.policy, String::new());
        let model = compare.then(|| self.run_model(unneeded_time.unwrap_or(autoscaler::UNNEEDED_TIME)));
        let mut tuning = sweep::in_parallel(&variants, |(setting, policy)| {
            self.run_policy(policy, setting.clone()).0.without_course()
        });
        tuning
            .extend(sweep::in_parallel(&swept_models, |unneeded| self.run_model(*unneeded).without_course()));

        let runs: Vec<_> = [ours].into_iter().chain(model).collect();
        let ends = runs.iter().filter_map(|run| run.course.counts.last()).map(|counts| counts.time);
        let notes =
            self.workload.notes.iter().cloned().chain(self.settings.notes(self.policy.mode == Mode::Shadow));
        Ok(Report {
            target: self.policy.pool.clone(),
            kind: Kind::Pool,
            from: self.workload.start,
            to: ends.fold(self.workload.end + TAIL, Timestamp::max),
            dated: self.workload.dated,
            notes: notes.chain(warnings).collect(),
            runs,
            tuning: sweep::curves(tuning),
            commands: None,
            need: self.workload.need(),
        })
    }

    fn run_policy(&self, policy: &PoolPolicy, setting: String) -> (Run, Vec<String>) {
        let mut core = ours::Core::new(policy, &self.workload);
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

    fn run(&self, controller: &mut dyn Controller) -> (Score, Course, Option<String>) {
        let Workload { start, end, groups, .. } = &self.workload;
        let mut cluster = Cluster::new(&self.workload, self.settings.scheduler);
        let (mut meter, mut progress) = (Meter::new(self.scored_from), self.progress.start_run(*start, *end));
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
                Some(since) => since.max(*end) + TAIL,
                None if cluster.next_event() == Timestamp::NEVER => last_news + PATIENCE,
                None => Timestamp::NEVER,
            };
            now = cluster.next_event().min(controller.wakes_at());
            progress.reach(now);
            if now >= stop {
                let stranded = cluster.pending.len();
                let warning = (stranded > 0).then(|| format!("{stranded} tasks never got a node."));
                let (score, course) = meter.finish(&cluster, stop);
                return (score, course, warning);
            }
        }
    }

    /// The settings that `--tune` tries, each with the words that say what to change.
    fn variants(&self) -> Vec<(String, PoolPolicy)> {
        let startup = self.workload.groups.iter().map(|group| group.startup).max().unwrap_or_default();
        let eager = [
            (1.0, Span::ZERO),
            (1.0, Span::minutes(1)),
            (1.0, Span::minutes(5)),
            (0.8, Span::ZERO),
            (0.6, Span::ZERO),
        ];
        let variant = |((utilization, slack), debounce): ((f64, Span), Span)| {
            let mut policy = self.policy.clone();
            (policy.utilization, policy.start_within) = (Some(Measure(utilization)), Some(startup + slack));
            (policy.down.debounce, policy.down.step) = (Some(debounce), Some(Amount::Percent(100.0)));
            let down = format!("down: {{debounce: {debounce}, step: 100%}}");
            (format!("utilization: {utilization}, start_within: {}, {down}", startup + slack), policy)
        };
        iproduct!(eager, [0, 2, 5, 15].map(Span::minutes)).map(variant).collect()
    }
}
