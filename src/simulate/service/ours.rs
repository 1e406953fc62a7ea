//! The real core, told of samples and tasks as a connector would tell it.

use itertools::{EitherOrBoth, Itertools};

use super::feeds::Shape;
use super::fleet::Fleet;
use super::pods::Pods;
use super::run::{Controller, MOST_TASKS, Sample, World};
use crate::core::input::{self, Accepted, Input, ReportStatus, TaskEvent, TaskState};
use crate::core::name::Text;
use crate::core::policy::{Check, Mode, Policy, ServicePolicy};
use crate::core::time::{Span, Timestamp};
use crate::simulate::Mismatch;
use crate::simulate::driver::{Driver, numbered};

/// A task that reports its own metrics, as the core knows it.
struct Known {
    id: usize,
    name: Text,
    is_ready: bool,
}

pub(crate) struct Core<'a> {
    world: &'a World,
    driver: Driver,
    /// Overrides and changes of policy that are still to come, in order of time.
    orders: &'a [Accepted],
    /// Task events are most of a run's work, so only checks that read them get them.
    reads_tasks: bool,
    /// The live tasks, oldest first, of which the first `running` are running.
    tasks: Vec<Text>,
    running: usize,
    started: usize,
    too_many: bool,
    /// In place of `tasks`, where the fleet has pods, and the revision that they are from.
    pods: Vec<Known>,
    revision: u64,
    /// The core has been told something since it last decided.
    has_news: bool,
}

impl<'a> Core<'a> {
    pub(crate) fn new(policy: &ServicePolicy, orders: &'a [Accepted], world: &'a World) -> Self {
        let reads_tasks = !orders.is_empty()
            || !policy.checks.iter().all(|check| {
                matches!(check, Check::Total(_) | Check::Exact(_) | Check::Queue(_) | Check::Schedule(_))
            });
        let (driver, tasks, running, started, too_many, pods, revision) = Default::default();
        let has_news = true;
        let mut core = Self {
            world,
            driver,
            orders,
            reads_tasks,
            tasks,
            running,
            started,
            too_many,
            pods,
            revision,
            has_news,
        };
        // The first tasks have been there for a while, so an average has something to be over.
        let start = world.workload.load.start();
        core.follow(&world.fleet(), start - Span::hours(1));
        core.driver.observed(&world.target, world.initial, start - Span::hours(1));
        core.apply(policy, start);
        core
    }

    fn apply(&mut self, policy: &ServicePolicy, now: Timestamp) {
        let mode = if policy.mode == Mode::Shadow { Mode::Active } else { policy.mode };
        let startup = policy.startup.map(|_| self.world.startup);
        let policy = ServicePolicy { mode, pool: None, startup, ..policy.clone() };
        self.driver.tell(&self.world.target, Input::Policy(Some(Policy::Service(policy.into()))), now);
    }

    /// The core's warnings.
    pub(crate) fn finish(self) -> Result<Vec<String>, Mismatch> {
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
        self.too_many |= (self.reads_tasks || fleet.pods.is_some()) && fleet.desired > MOST_TASKS;
        if let Some(pods) = &fleet.pods {
            return self.follow_pods(pods, now);
        }
        if !self.reads_tasks || self.too_many {
            return;
        }
        let (desired, running) = (fleet.desired as usize, fleet.running as usize);
        self.has_news |= (desired, running) != (self.tasks.len(), self.running);
        let mut tell =
            |task: &Text, state| self.driver.tell(&self.world.target, task_event(task, state), now);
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

    /// A pod that fails its probe is `starting` again, as the Kubernetes connector reports it.
    fn follow_pods(&mut self, pods: &Pods, now: Timestamp) {
        if std::mem::replace(&mut self.revision, pods.revision) == pods.revision {
            return;
        }
        let mut tell = |task: &Text, state| {
            self.has_news = true;
            self.driver.tell(&self.world.target, task_event(task, state), now);
        };
        let known = std::mem::take(&mut self.pods).into_iter();
        for pair in known.merge_join_by(&pods.list, |known, pod| known.id.cmp(&pod.id)) {
            let (name, pod, is_news) = match pair {
                EitherOrBoth::Left(gone) => {
                    tell(&gone.name, TaskState::Stopped);
                    continue;
                }
                EitherOrBoth::Right(pod) => (numbered('t', pod.id), pod, true),
                EitherOrBoth::Both(known, pod) => (known.name, pod, known.is_ready != pod.is_ready),
            };
            if is_news {
                tell(&name, if pod.is_ready { TaskState::Running } else { TaskState::Starting });
            }
            self.pods.push(Known { id: pod.id, name, is_ready: pod.is_ready });
        }
    }
}

fn task_event(task: &Text, state: TaskState) -> Input {
    Input::Task(TaskEvent { task: task.clone(), state: Some(state), ..TaskEvent::default() }.into())
}

impl Controller for Core<'_> {
    fn hear(&mut self, sample: Sample, now: Timestamp) {
        let (World { target, workload, .. }, driver) = (self.world, &mut self.driver);
        let feed = &workload.feeds[sample.feed];
        let Some(metric) = feed.metric() else { return };
        let ceiling = workload.pods.and_then(|pods| pods.ceiling).filter(|_| sample.feed == 0);
        let mut tell = |source: Text, value: f64, time| {
            let sample = input::Sample {
                metric: metric.clone(),
                source,
                value: Some(value),
                ceiling,
                is_lossless: true,
            };
            driver.tell_dated(target, Input::Metric(sample), time, now);
        };
        self.has_news = true;
        if feed.shape != Shape::PerTask {
            return sample.value.into_iter().for_each(|value| tell(Text::default(), value, None));
        }
        // A connector has no sample of a task that has gone since.
        for pair in self.pods.iter().merge_join_by(&sample.tasks, |known, (id, _)| known.id.cmp(id)) {
            if let EitherOrBoth::Both(known, (_, value)) = pair {
                tell(known.name.clone(), *value, Some(sample.time));
            }
        }
    }

    fn wakes_at(&self) -> Timestamp {
        self.orders.first().map_or(Timestamp::NEVER, |next| next.message.received).min(self.driver.wakes_at())
    }

    fn act(&mut self, fleet: &Fleet, now: Timestamp) -> Option<(u32, String)> {
        while let [next, rest @ ..] = self.orders
            && next.message.received <= now
        {
            match &next.input {
                Input::Policy(Some(Policy::Service(policy))) => self.apply(policy, now),
                _ => self.driver.retell(next.clone()),
            }
            (self.orders, self.has_news) = (rest, true);
        }
        self.follow(fleet, now);
        if !std::mem::take(&mut self.has_news) && now < self.driver.wakes_at() {
            return None;
        }
        let answer = if fleet.is_locked { ReportStatus::Failed } else { ReportStatus::Applied };
        let command = self.driver.decide_and_answer(answer, now).pop().filter(|_| !fleet.is_locked)?;
        self.too_many |= fleet.pods.is_some() && command.to > MOST_TASKS;
        self.has_news = true;
        Some((command.to, command.reason.text))
    }
}
