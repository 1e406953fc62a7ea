//! What must hold once the faults have stopped.

use itertools::Itertools;

use super::{TARGETS, UP_COOLDOWN, World};
use crate::core::record::{ClusterEvent, Command, Direction, Record};
use crate::core::state::{Effects, State};
use crate::store::{Redecider, Snapshot};

fn require(holds: bool, broken: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(broken.into()) }
}

impl World {
    pub(super) fn commands(&self) -> impl Iterator<Item = &Command> {
        self.database.log.iter().filter_map(|entry| entry.record.command())
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let logged = self.database.log.iter().filter_map(|entry| match &entry.record {
            Record::Input(accepted) => Some(&accepted.message),
            _ => None,
        });
        require(
            logged.eq(self.events.iter().dedup()),
            "the events are not in the log exactly once, in order",
        )?;
        for target in TARGETS {
            let commands = || self.commands().filter(|command| command.target.as_str() == target);
            require(commands().is_sorted_by(|a, b| a.generation < b.generation), "a generation fell")?;
            let ups = commands().filter(|command| command.direction == Direction::Up);
            require(ups.is_sorted_by(|a, b| b.time - a.time >= UP_COOLDOWN), "a cooldown was broken")?;
            let is_stored = |last: &Command| self.stored.contains(&(last.target.clone(), last.generation));
            require(commands().last().is_none_or(is_stored), "a target's last command never reached NATS")?;
        }
        self.check_catching_up()?;
        self.check_decisions()
    }

    fn check_catching_up(&self) -> Result<(), String> {
        let (mut inputs, mut backlog) = (0, 0);
        for entry in &self.database.log {
            match &entry.record {
                Record::Input(_) => inputs += 1,
                Record::Cluster { time, event: ClusterEvent::Started } => {
                    backlog = self.events[..self.backlogs[time]].iter().dedup().count();
                }
                Record::Cluster { .. } => {
                    require(inputs >= backlog, "it decided before the end of a backlog")?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_decisions(&self) -> Result<(), String> {
        let (mut state, mut redecider) = (State::default(), Redecider::new(Snapshot::default()));
        for entry in &self.database.log {
            state.apply(&entry.record, &mut Effects::default());
            redecider.check(entry.clone(), &state);
        }
        redecider.finish(self.database.position, &state);
        redecider
            .differences
            .first()
            .map_or(Ok(()), |difference| Err(format!("verify fails: {difference:?}")))
    }
}
