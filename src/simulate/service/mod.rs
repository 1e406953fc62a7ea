//! A service, or a queue's workers, under a load.

mod arrivals;
mod backtest;
mod feeds;
mod fleet;
mod history;
mod lag;
mod meter;
mod ours;
mod past;
pub(crate) mod peers;
mod pods;
mod queue;
mod refusals;
mod run;
mod sampling;
pub(crate) mod trial;
mod tuning;

pub use self::backtest::backtest;
use self::feeds::{Feed, Shape};
pub use self::history::History;
use self::peers::{Aim, Goal, Peer};
use self::pods::PodModel;
use self::refusals::Refusals;
use self::run::{Probe, World};
pub use self::sampling::Sampling;
use super::report::{Advice, Kind, OURS, Run};
use super::{Mismatch, Progress, Report, Settings, sweep};
use crate::core::input::Accepted;
use crate::core::number::{Figure, tasks_for};
use crate::core::policy::{Mode, ServicePolicy};
use crate::core::time::{Span, Timestamp};
use crate::trace::LoadTrace;

const DEFAULT_STARTUP: Span = Span::minutes(1);
/// Halvings in the search for an equal cost, which leave the target within 0.4%.
const MATCHING_RUNS: usize = 11;
/// The most by which costs that are called equal may differ. Counts are whole, so cost moves in steps.
const EQUAL_COST: f64 = 0.02;

/// All that a run needs which does not depend on the controller.
struct Workload {
    /// In the unit of the first feed; for a queue, arrivals a second.
    load: LoadTrace,
    feeds: Vec<Feed>,
    probes: Vec<Probe>,
    delay: Span,
    /// What operators ordered, in order of time.
    overrides: Vec<Accepted>,
    /// What is known of the platform beyond the policy and the settings.
    pods: Option<PodModel>,
    refusals: Refusals,
    capacity: Option<f64>,
    startup: Option<Span>,
    initial: Option<u32>,
    /// What lies before this is only there to learn from.
    shown_from: Timestamp,
}

impl Workload {
    fn new(load: LoadTrace, feeds: Vec<Feed>, probes: Vec<Probe>, delay: Span) -> Self {
        let (overrides, pods, refusals, capacity, startup, initial) = Default::default();
        Self {
            shown_from: load.start(),
            load,
            feeds,
            probes,
            delay,
            overrides,
            pods,
            refusals,
            capacity,
            startup,
            initial,
        }
    }
}

/// Runs `policy` on a trace of load; for a queue, of arrivals a second.
pub fn simulate(
    policy: &ServicePolicy,
    trace: LoadTrace,
    sampling: &Sampling,
    settings: &Settings,
    progress: &Progress,
) -> Result<Report, Mismatch> {
    let workload = sampling.workload(policy, trace, settings)?;
    Study::new(policy, workload, settings, progress)?.report()
}

struct Study<'a> {
    policy: &'a ServicePolicy,
    world: World,
    settings: &'a Settings,
    progress: &'a Progress,
}

impl<'a> Study<'a> {
    fn new(
        policy: &'a ServicePolicy,
        mut workload: Workload,
        settings: &'a Settings,
        progress: &'a Progress,
    ) -> Result<Self, Mismatch> {
        if settings.tune {
            tuning::add_arrivals(&mut workload, policy, settings);
        }
        let Workload { load, feeds, .. } = &workload;
        let period = settings.period(workload.shown_from, load.end())?;
        let is_queue = feeds[0].shape == Shape::Backlog;
        let per_task = feeds::load_per_task(&feeds[0], policy, settings);
        let needed = tasks_for(load.samples[0].1, per_task).clamp(policy.min(), policy.max.0);
        let world = World {
            target: policy.service.clone(),
            capacity: settings.capacity.filter(|_| !is_queue).or(workload.capacity).unwrap_or(per_task),
            startup: settings.startup.or(policy.startup).or(workload.startup).unwrap_or(DEFAULT_STARTUP),
            initial: settings.initial.map(|count| count.0).or(workload.initial).unwrap_or(needed),
            is_queue,
            period,
            workload,
        };
        Ok(Self { policy, world, settings, progress })
    }

    fn report(&self) -> Result<Report, Mismatch> {
        let (Settings { compare, tune, .. }, world) = (self.settings, &self.world);
        let peers = if *compare { Peer::all(self.settings) } else { Vec::new() };
        let variants = if *tune { tuning::variants(self.policy, world) } else { Vec::new() };
        let targets = tuning::HEADROOMS.map(|share| share * world.workload.feeds[0].per_task);
        let swept_peers: Vec<_> = itertools::iproduct!(&peers, targets).filter(|_| *tune).collect();
        self.progress.expect_runs(1 + peers.len() * (1 + MATCHING_RUNS) + variants.len() + swept_peers.len());

        let (ours, warnings) = self.run_policy(self.policy, String::new())?;
        let notes = self.notes(&ours).into_iter().chain(warnings).collect();
        let models = sweep::in_parallel(&peers, |peer| {
            let usual = self.run_peer(peer, world.workload.feeds[0].peer_target);
            let differs = (usual.score.cost - ours.score.cost).abs() > EQUAL_COST / 4.0 * ours.score.cost;
            [Some(usual), differs.then(|| self.match_cost(peer, ours.score.cost)).flatten()]
        });
        let run_variant = |(setting, policy): &(String, _)| {
            Ok(self.run_policy(policy, setting.clone())?.0.without_course())
        };
        let mut tuning: Vec<_> =
            sweep::in_parallel(&variants, run_variant).into_iter().collect::<Result<_, _>>()?;
        let advice = Advice::choose(&ours, &tuning, variants.iter().map(|(_, policy)| policy));
        tuning.extend(sweep::in_parallel(&swept_peers, |(peer, target)| {
            self.run_peer(peer, *target).without_course()
        }));

        let load = &world.workload.load;
        Ok(Report {
            target: world.target.clone(),
            kind: if world.is_queue { Kind::Queue } else { Kind::Service },
            from: world.workload.shown_from,
            to: load.end(),
            dated: load.dated,
            notes,
            runs: [ours].into_iter().chain(models.into_iter().flatten().flatten()).collect(),
            tuning: sweep::curves(tuning),
            held_out_from: tune.then_some(world.period.split),
            advice,
            reproduction: None,
            unknowns: Vec::new(),
            commands: None,
            need: load.samples.iter().map(|(time, load)| (*time, load / world.capacity)).collect(),
        })
    }

    fn run_policy(&self, policy: &ServicePolicy, setting: String) -> Result<(Run, Vec<String>), Mismatch> {
        let mut core = ours::Core::new(policy, &self.world.workload.overrides, &self.world);
        let (score, course) = self.world.run(&mut core, self.progress);
        Ok((Run { name: OURS, model: false, setting, score, course }, core.finish()?))
    }

    fn run_peer(&self, peer: &Peer, target: f64) -> Run {
        let Workload { feeds, load, .. } = &self.world.workload;
        let mut model =
            peer.model(Goal::new(self.policy, vec![Aim::new(feeds, 0, target)], Vec::new()), load.start());
        let (score, course) = self.world.run(model.as_mut(), self.progress);
        Run {
            name: peer.name(),
            model: true,
            setting: format!("target {}", Figure(tuning::rounded(target))),
            score,
            course,
        }
    }

    /// The peer with the target at which it costs what we do, if there is one. A lower target costs more.
    fn match_cost(&self, peer: &Peer, cost: f64) -> Option<Run> {
        let target = self.world.workload.feeds[0].peer_target;
        let (mut low, mut high) = (target / 64.0, target * 16.0);
        let runs = (0..MATCHING_RUNS).map(|_| {
            let middle = (low * high).sqrt();
            let run = self.run_peer(peer, middle).without_course();
            *if run.score.cost > cost { &mut low } else { &mut high } = middle;
            run
        });
        let distance = |run: &Run| (run.score.cost - cost).abs();
        let nearest = runs
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
            .filter(|run| distance(run) <= EQUAL_COST * cost)?;
        Some(Run { setting: format!("{}, for equal cost", nearest.setting), ..nearest })
    }

    fn notes(&self, ours: &Run) -> Vec<String> {
        let World { workload, capacity, startup, .. } = &self.world;
        let mut notes = vec![match self.world.is_queue {
            true => format!(
                "A worker starts in {startup} (--startup) and takes {} over an item (--item-time).",
                Span::from_secs_f64(1.0 / capacity)
            ),
            false => format!(
                "A task starts in {startup} (--startup) and can carry a load of {} (--capacity).",
                Figure(*capacity)
            ),
        }];
        notes.extend(workload.load.notes.iter().cloned());
        notes.extend(self.settings.notes(self.policy.mode == Mode::Shadow));
        let (most_needed, max) = (tasks_for(workload.load.peak(), *capacity), self.policy.max.0);
        if most_needed > max && !self.world.is_queue {
            notes.push(format!("The highest load needs {most_needed} tasks, and the policy's max is {max}."));
        } else if most_needed <= self.policy.min() && ours.score.commands == 0 {
            notes.push("The load never needs more than the policy's min. Is it in the check's unit?".into());
        }
        notes
    }
}
