//! The real core, told of samples and tasks as a connector would tell it.

use super::fleet::Fleet;
use super::run::{Controller, Sample, World};
use crate::core::input::{self, Accepted, Input, TaskEvent, TaskState};
use crate::core::name::Text;
use crate::core::policy::{Check, Mode, Policy, ServicePolicy};
use crate::core::time::{Span, Timestamp};
use crate::simulate::Mismatch;
use crate::simulate::driver::{Driver, numbered};

/// The most tasks that are announced one by one.
const MOST_TASKS: u32 = 200_000;

pub struct Core<'a> {
    world: &'a World,
    driver: Driver,
    overrides: &'a [Accepted],
    /// Task events are most of a run's work, so only checks that read them get them.
    reads_tasks: bool,
    /// The live tasks, oldest first, of which the first `running` are running.
    tasks: Vec<Text>,
    running: usize,
    started: usize,
    too_many: bool,
}

impl<'a> Core<'a> {
    pub fn new(policy: &ServicePolicy, world: &'a World) -> Self {
        let reads_tasks = policy
            .checks
            .iter()
            .any(|check| matches!(check, Check::Average(_) | Check::Steps(_) | Check::Forecast(_)));
        let (driver, tasks, running, started, too_many) = Default::default();
        let overrides = &world.workload.overrides;
        let mut core = Self { world, driver, overrides, reads_tasks, tasks, running, started, too_many };
        let mode = if policy.mode == Mode::Shadow { Mode::Active } else { policy.mode };
        let policy = ServicePolicy {
            mode,
            pool: None,
            startup: policy.startup.map(|_| world.startup),
            ..policy.clone()
        };
        // The first tasks have been there for a while, so an average has something to be over.
        let start = world.workload.load.start();
        core.follow(&Fleet::new(world.initial, world.startup), start - Span::hours(1));
        core.driver.observed(&world.target, world.initial, start - Span::hours(1));
        core.driver.tell(&world.target, Input::Policy(Some(Policy::Service(policy.into()))), start);
        core
    }

    /// The core's warnings.
    pub fn finish(self) -> Result<Vec<String>, Mismatch> {
        if self.too_many {
            let advice = "lower the policy's max, or pass --scale";
            return Err(Mismatch(format!(
                "the fleet grew past the simulator's limit of {MOST_TASKS} tasks: {advice}"
            )));
        }
        Ok(self.driver.into_warnings())
    }

    /// Sends the task events that bring the core up to date with the fleet.
    fn follow(&mut self, fleet: &Fleet, now: Timestamp) {
        self.too_many |= self.reads_tasks && fleet.desired > MOST_TASKS;
        if !self.reads_tasks || self.too_many {
            return;
        }
        let (desired, running) = (fleet.desired as usize, fleet.running as usize);
        let mut tell = |task: &Text, state| {
            let news = TaskEvent { task: task.clone(), state: Some(state), ..TaskEvent::default() };
            self.driver.tell(&self.world.target, Input::Task(news.into()), now);
        };
        self.tasks.drain(desired.min(self.tasks.len())..).for_each(|task| tell(&task, TaskState::Stopped));
        while self.tasks.len() < desired {
            self.started += 1;
            self.tasks.push(numbered('t', self.started));
            if self.tasks.len() > running {
                tell(&self.tasks[self.tasks.len() - 1], TaskState::Starting);
            }
        }
        self.tasks[self.running.min(running)..running].iter().for_each(|task| tell(task, TaskState::Running));
        self.running = running;
    }
}

impl Controller for Core<'_> {
    fn hear(&mut self, sample: Sample, now: Timestamp) {
        if let (Some((metric, _)), Some(_)) = (&self.world.workload.feeds[sample.feed].source, sample.value) {
            let sample = input::Sample {
                metric: metric.clone(),
                source: Text::default(),
                value: sample.value,
                ceiling: None,
                is_lossless: true,
            };
            self.driver.tell(&self.world.target, Input::Metric(sample), now);
        }
    }

    fn wakes_at(&self) -> Timestamp {
        self.overrides
            .first()
            .iter()
            .map(|next| next.message.received)
            .fold(self.driver.wakes_at(), Timestamp::min)
    }

    fn act(&mut self, fleet: &Fleet, now: Timestamp) -> Option<(u32, String)> {
        while let [next, rest @ ..] = self.overrides
            && next.message.received <= now
        {
            self.driver.retell(next.clone());
            self.overrides = rest;
        }
        self.follow(fleet, now);
        self.driver.decide(now).pop().map(|command| (command.to, command.reason.text))
    }
}
