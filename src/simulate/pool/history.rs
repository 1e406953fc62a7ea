//! Reads from the log the tasks that a pool was given, and the nodes that it had.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::meter::{Meter, Usage};
use super::workload::{Role, Task, Workload};
use crate::core::Engine;
use crate::core::input::{Input, ReportStatus};
use crate::core::name::{Name, Text};
use crate::core::policy::{Policy, PoolPolicy};
use crate::core::pool::{Class, Entry, Work};
use crate::core::record::{Decision, Record};
use crate::core::time::{Span, Timestamp};
use crate::simulate::period::Period;
use crate::simulate::report::{Change, Counts, RECORDED, Run};
use crate::simulate::{Mismatch, Settings};

/// One task's time in the pool.
struct Stay {
    target: Name,
    work: Work,
    appeared: Timestamp,
    placed: Option<Timestamp>,
    ended: Option<Timestamp>,
}

/// Give it the cluster's records of these [`KINDS`](Self::KINDS) in order, and then to
/// [`backtest`](super::backtest).
pub struct History {
    pool: Name,
    since: Timestamp,
    until: Timestamp,
    /// Projects the records, and decides nothing.
    engine: Engine,
    live: BTreeMap<(Name, Text), Stay>,
    ended: Vec<Stay>,
    /// Each group's counts now, and every change of them.
    groups: BTreeMap<Name, Counts>,
    counts: Vec<(Name, Counts)>,
    changes: Vec<Change>,
    /// The last policy in the log, how often it changed in the period, and the commands that failed then.
    policy: Option<Arc<PoolPolicy>>,
    edits: usize,
    failures: usize,
}

impl History {
    pub const KINDS: [&str; 7] =
        ["task", "node", "inventory", "scaling", "policy", "rename", "scaling.commanded"];

    pub fn new(policy: &PoolPolicy, since: Timestamp, until: Timestamp) -> Self {
        let (engine, live, ended, groups, counts, changes, policy_in_force, edits, failures) =
            Default::default();
        Self {
            pool: policy.pool.clone(),
            since,
            until,
            engine,
            live,
            ended,
            groups,
            counts,
            changes,
            policy: policy_in_force,
            edits,
            failures,
        }
    }

    pub fn hear(&mut self, record: &Record) {
        self.engine.apply(record);
        let accepted = match record {
            Record::Input(accepted) => accepted,
            Record::Decision { time, decision: Decision::Commanded(sent), .. } => {
                return self.count_nodes(*time, &sent.command.reason.text);
            }
            _ => return,
        };
        let (owner, time) = (&accepted.target, accepted.time());
        match &accepted.input {
            Input::Task(news) => return self.follow((owner.clone(), news.task.clone()), time),
            Input::Inventory(inventory) => {
                let listed = inventory.tasks.iter().flatten();
                let listed =
                    listed.map(|news| (news.target.as_ref().unwrap_or(owner).clone(), news.task.clone()));
                let covered =
                    self.live.keys().filter(|(target, _)| *owner == self.pool || target == owner).cloned();
                listed.chain(covered).collect::<Vec<_>>().into_iter().for_each(|key| self.follow(key, time));
            }
            Input::Policy(Some(Policy::Pool(policy))) if *owner == self.pool => {
                let old = self.policy.replace(policy.clone());
                self.edits += usize::from(time > self.since && old.is_some_and(|old| old != *policy));
            }
            Input::Scaling(report) if report.status == ReportStatus::Failed && time > self.since => {
                self.failures +=
                    usize::from(self.groups.keys().any(|group| Name::of_group(&self.pool, group) == *owner));
            }
            _ => {}
        }
        self.count_nodes(time, "reported by the platform");
    }

    fn follow(&mut self, key: (Name, Text), time: Timestamp) {
        let target = self.engine.state().targets.named(&key.0);
        let entry = target.and_then(|target| Entry::of(target, target.service.tasks.get(&key.1)?));
        match entry.filter(|entry| entry.pool == self.pool).and_then(|entry| entry.work) {
            Some(work) => {
                let known = self.live.remove(&key);
                let placed =
                    known.as_ref().and_then(|stay| stay.placed).or((!work.shape.is_pending).then_some(time));
                let appeared = known.map_or(time, |stay| stay.appeared);
                self.live.insert(key.clone(), Stay { target: key.0, work, appeared, placed, ended: None });
            }
            None => {
                let stay = self.live.remove(&key).filter(|_| time > self.since);
                self.ended.extend(stay.map(|stay| Stay { ended: Some(time), ..stay }));
            }
        }
    }

    fn count_nodes(&mut self, time: Timestamp, reason: &str) {
        let state = self.engine.state();
        let time = self.counts.last().map_or(time, |(_, last)| last.time.max(time));
        for group in state.pool(&self.pool).into_iter().flat_map(|pool| &pool.groups) {
            let name = Name::of_group(&self.pool, group);
            let Some((target, desired)) =
                state.targets.named(&name).and_then(|target| Some((target, target.desired()?)))
            else {
                continue;
            };
            let counts = Counts { time, desired, running: target.counts().running };
            let before = self.groups.insert(group.clone(), counts);
            if before.is_none_or(|before| Counts { time, ..before } != counts) {
                self.counts.push((group.clone(), counts));
            }
            if let Some(before) =
                before.filter(|before| before.desired != desired && target.scaling.ordered().is_some())
            {
                self.changes.push(Change {
                    time,
                    target: name,
                    from: before.desired,
                    to: desired,
                    reason: reason.into(),
                });
            }
        }
    }

    fn stays(&self) -> impl Iterator<Item = &Stay> {
        self.ended.iter().chain(self.live.values())
    }

    pub(super) fn policy_in_force(&self) -> Option<&PoolPolicy> {
        self.policy.as_deref()
    }

    pub(super) fn unknowns(&self) -> Vec<String> {
        let unplaced = self.stays().filter(|stay| stay.work.is_pinned && stay.placed.is_none()).count();
        let unknowns = [
            (true, "Where your scheduler would have put each task, how long drains take, and what a budget would have held back.".into()),
            (unplaced > 0, format!("How long the {unplaced} tasks that never started would have run, unless they said.")),
            (self.failures > 0, format!("Which orders would have failed. {} did, and in every run all succeed.", self.failures)),
            (self.edits > 0, format!("The pool's policy changed {} times in this period. `unchanged` is the last one.", self.edits)),
        ];
        unknowns.into_iter().filter_map(|(applies, text): (bool, String)| applies.then_some(text)).collect()
    }

    /// The task to run again, in a period that begins at `start`.
    fn task(&self, Stay { target, work, appeared, placed, ended }: &Stay, start: Timestamp) -> Task {
        let (arrival, end) = ((*appeared).max(start), ended.unwrap_or(self.until));
        let (role, duration) = match placed {
            _ if !work.is_pinned => {
                (Role::Service { declared: work.shape.class == Class::Declared }, end - arrival)
            }
            Some(placed) => (Role::Batch { stated: work.shape.duration }, end - (*placed).max(start)),
            None => {
                (Role::Batch { stated: work.shape.duration }, work.shape.duration.unwrap_or(end - arrival))
            }
        };
        let (resources, requires) = (work.shape.resources.clone(), work.shape.requires.clone());
        Task {
            target: target.clone(),
            arrival,
            duration: duration.max(Span::millis(1)),
            resources,
            requires,
            role,
        }
    }

    pub(super) fn workload(&self, policy: &PoolPolicy, settings: &Settings) -> Result<Workload, Mismatch> {
        let Some(first) = self.stays().map(|stay| stay.appeared).min() else {
            let (since, until) = (self.since.whole_seconds(), self.until.whole_seconds());
            return Err(Mismatch(format!("the log has no task of the pool from {since} to {until}")));
        };
        let start = first.max(self.since);
        let mut workload = Workload::new(
            policy,
            self.stays().map(|stay| self.task(stay, start)).collect(),
            Some((start, self.until)),
            settings,
        )?;
        for group in workload.groups.iter_mut().filter(|_| settings.initial.is_none()) {
            let counts =
                || self.counts.iter().filter(|(name, _)| *name == group.name).map(|(_, counts)| counts);
            let before = counts().rfind(|counts| counts.time < start).or_else(|| counts().next());
            group.initial = before.map_or(group.initial, |counts| counts.desired.min(group.max));
        }
        let count = workload.jobs.len();
        workload.notes.push(format!(
            "The {count} recorded tasks are placed again by the simulator's scheduler (--scheduler)."
        ));
        if self.stays().any(|stay| stay.work.shape.spread.is_some()) {
            workload
                .notes
                .push("That scheduler ignores `spread`, so it may need fewer nodes than yours.".into());
        }
        Ok(workload)
    }

    /// What happened, measured as a run is, at the changed policy's prices.
    pub(super) fn recorded(&self, policy: &PoolPolicy, workload: &Workload, period: Period) -> Run {
        let (mut meter, mut groups) = (Meter::new(period), BTreeMap::new());
        let price = |name: &Name| {
            workload.groups.iter().find(|group| group.name == *name).map_or(1.0, |group| group.cost)
        };
        for (group, counts) in &self.counts {
            groups.insert(group, *counts);
            let total = |count: fn(&Counts) -> u32| groups.values().map(count).sum::<u32>();
            let (desired, running) = (total(|counts| counts.desired), total(|counts| counts.running));
            let cost = groups.iter().map(|(name, counts)| price(name) * f64::from(counts.desired)).sum();
            let usage = Usage { cost, nodes: desired.into(), ..Usage::default() };
            meter.count(Counts { time: counts.time.max(workload.start), desired, running }, usage);
        }
        let mut edges = BTreeMap::<Timestamp, f64>::new();
        // The same tasks as in a run, and as there, those from before the period arrive at its start.
        for stay in self.stays().filter(|stay| workload.includes(&self.task(stay, workload.start), policy)) {
            let arrival = stay.appeared.max(workload.start);
            let until = stay.placed.or(stay.ended).unwrap_or(self.until).max(arrival);
            meter.waited(arrival, until);
            *edges.entry(arrival).or_default() += 1.0;
            *edges.entry(until).or_default() -= 1.0;
        }
        let mut pending = 0.0;
        meter.course.waiting.extend(edges.into_iter().map(|(time, change)| {
            pending += change;
            (time, pending)
        }));
        meter
            .course
            .changes
            .extend(self.changes.iter().filter(|change| change.time >= workload.start).cloned());
        let (mut score, course) = meter.finish(self.until);
        (score.idle_node_hours, score.empty_node_hours) = (None, None);
        Run { name: RECORDED, model: false, setting: String::new(), score, course }
    }
}
