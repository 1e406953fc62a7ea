//! Knows an event that is sent again, where it has a `time` and perhaps no `id`.
//!
//! Times order all but the events of one time. Of those the later to arrive wins, so a repeat
//! would undo what followed it.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Targets;
use super::recent::Recent;
use crate::core::input::{Accepted, Input};
use crate::core::limits;
use crate::core::time::{Span, Timestamp};

/// A producer that counts whole seconds may truly say busy, idle and busy again with one `time`.
/// Those arrive within about a second, whereas a retry waits for a timeout.
const SAME_SECOND: Span = Span::millis(1500);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Repeats(Recent);

impl Repeats {
    pub(super) fn contains(&self, accepted: &Accepted, targets: &Targets, now: Timestamp) -> bool {
        // A time that lies ahead stands for the arrival, so each copy is news.
        let is_past = accepted.stated_time.is_some_and(|time| time <= accepted.message.received);
        let expiry = digest(accepted).filter(|_| is_past).and_then(|digest| self.0.expiry(digest));
        expiry.filter(|expiry| now < *expiry).is_some_and(|expiry| {
            now >= expiry - limits::MEMORY + SAME_SECOND || !may_flip(accepted, targets)
        })
    }

    pub(super) fn insert(&mut self, accepted: &Accepted, now: Timestamp) {
        if let Some(digest) = digest(accepted) {
            self.0.insert(digest, now + limits::MEMORY, now, limits::DATED_EVENTS);
        }
    }

    pub(super) fn tidy(&mut self, now: Timestamp) {
        self.0.forget(now, usize::MAX);
    }
}

/// An inventory of the same time has had the last word on a task or a node.
fn may_flip(accepted: &Accepted, targets: &Targets) -> bool {
    let (own, time) = (targets.named(&accepted.target), Some(accepted.time()));
    match &accepted.input {
        Input::Override(_) => true,
        Input::Node(_) => own.and_then(|own| own.pool.as_ref()?.nodes_at) < time,
        Input::Task(event) => {
            let known = own.and_then(|own| own.service.tasks.get(&event.task)?.pool.as_ref());
            let pools = known.into_iter().chain(own.and_then(|own| own.service.default_pool()));
            let mut listers = pools.filter_map(|pool| targets.named(pool)).chain(own);
            listers.all(|lister| lister.inventories.tasks_at < time)
        }
        Input::Metric(_)
        | Input::Inventory(_)
        | Input::Scaling(_)
        | Input::Policy(_)
        | Input::Forecast(_)
        | Input::Rename(_) => false,
    }
}

/// Samples are too many to remember. [`super::Series`] makes a repeat of one harmless.
fn digest(accepted: &Accepted) -> Option<u64> {
    let message = &accepted.message;
    let is_remembered = accepted.stated_time.is_some() && !matches!(accepted.input, Input::Metric(_));
    is_remembered.then(|| xxh3_64_with_seed(&message.payload, xxh3_64(message.subject.as_bytes())))
}
