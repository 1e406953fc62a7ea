//! Old names. Producers cannot all change a name at the instant of a rename, so for a while what
//! comes under the old one counts for the new.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::State;
use crate::core::input::{Accepted, Input, Message, TaskEvent};
use crate::core::limits;
use crate::core::name::Name;
use crate::core::time::Timestamp;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Forward {
    to: Name,
    until: Timestamp,
}

/// By old name. Each leads straight to the present one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Forwards(BTreeMap<Name, Forward>);

impl Forwards {
    /// The present name of what was called `name`.
    pub(crate) fn resolve(&self, name: &Name, now: Timestamp) -> Option<&Name> {
        self.0.get(name).filter(|forward| now < forward.until).map(|forward| &forward.to)
    }

    pub(super) fn start(&mut self, from: &Name, to: &Name, now: Timestamp) {
        self.0.retain(|old, forward| old != to && now < forward.until);
        let earlier = self.0.values_mut().filter(|forward| forward.to == *from);
        earlier.for_each(|forward| forward.to = to.clone());
        self.0.insert(from.clone(), Forward { to: to.clone(), until: now + limits::FORWARDING });
    }

    /// The old name is in use again, and so are those of its groups.
    pub(super) fn end_from(&mut self, name: &Name) {
        let Some(Forward { to: renamed, .. }) = self.0.remove(name) else { return };
        let (old_pool, new_pool) = (format!("{name}/"), format!("{renamed}/"));
        self.0.retain(|old, forward| {
            let group = old.strip_prefix(&old_pool);
            group.is_none() || group != forward.to.strip_prefix(&new_pool)
        });
    }

    /// The target that they lead to is gone.
    pub(super) fn end_to(&mut self, name: &Name) {
        self.0.retain(|_, forward| forward.to != *name);
    }

    /// The same input with present names, where its tasks give an old one as their target or pool.
    pub(super) fn with_present_names(&self, accepted: &Accepted, now: Timestamp) -> Option<Accepted> {
        if self.0.is_empty() {
            return None;
        }
        let names_old = |task: &TaskEvent| {
            task.target.iter().chain(&task.pool).any(|name| self.resolve(name, now).is_some())
        };
        let update = |task: &mut TaskEvent| {
            for name in task.target.iter_mut().chain(&mut task.pool) {
                *name = self.resolve(name, now).unwrap_or(name).clone();
            }
        };
        let input = match &accepted.input {
            Input::Task(task) if names_old(task) => {
                let mut task = task.clone();
                update(&mut task);
                Input::Task(task)
            }
            Input::Inventory(inventory) if inventory.tasks.iter().flatten().any(names_old) => {
                let mut inventory = inventory.clone();
                inventory.tasks.iter_mut().flatten().for_each(update);
                Input::Inventory(inventory)
            }
            _ => return None,
        };
        let (message, target) = (accepted.message.clone(), accepted.target.clone());
        Some(Accepted { message, target, input, authorship: None, ..*accepted })
    }
}

impl State {
    /// The message as it would be under its target's present name, if it came under an old one. It
    /// is logged that way, so that no reader of the log needs to know of old names.
    pub(crate) fn forwarded(&self, accepted: &Accepted) -> Option<Message> {
        let Accepted { message, target, input, .. } = accepted;
        let present = self.forwards.resolve(target, self.clock.max(message.received))?;
        let subject = match input {
            Input::Policy(_) | Input::Rename(_) => return None,
            Input::Metric(sample) => format!("metric.{present}.{}", sample.metric),
            Input::Task(_)
            | Input::Node(_)
            | Input::Inventory(_)
            | Input::Scaling(_)
            | Input::Override(_)
            | Input::Forecast(_) => format!("{}.{present}", input.kind()),
        };
        Some(Message::new(subject, message.payload.clone(), message.received))
    }
}
