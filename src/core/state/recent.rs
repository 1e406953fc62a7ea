//! A set of digests that forgets: event ids, repeats, and the names of stopped tasks.

use std::collections::VecDeque;

use foldhash::HashMap;
use serde::{Deserialize, Serialize, Serializer};
use xxhash_rust::xxh3::xxh3_64;

use crate::core::limits;
use crate::core::time::Timestamp;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "VecDeque<(Timestamp, u64)>")]
pub(crate) struct Recent {
    /// In order of expiry.
    order: VecDeque<(Timestamp, u64)>,
    expiry: HashMap<u64, Timestamp>,
}

impl Recent {
    pub(crate) fn contains(&self, key: u64, now: Timestamp) -> bool {
        self.expiry(key).is_some_and(|expiry| now < expiry)
    }

    pub(crate) fn expiry(&self, key: u64) -> Option<Timestamp> {
        self.expiry.get(&key).copied()
    }

    pub(crate) fn len(&self) -> usize {
        self.order.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Remembers `key` until `expiry`, or until `capacity` newer keys have come.
    pub(crate) fn insert(&mut self, key: u64, expiry: Timestamp, now: Timestamp, capacity: usize) {
        self.forget(now, capacity - 1);
        self.order.push_back((expiry, key));
        self.expiry.insert(key, expiry);
    }

    /// Drops what has expired, and the oldest beyond `keep`.
    pub(crate) fn forget(&mut self, now: Timestamp, keep: usize) {
        while let Some(&(expiry, key)) = self.order.front()
            && (expiry <= now || self.order.len() > keep)
        {
            self.order.pop_front();
            if self.expiry.get(&key) == Some(&expiry) {
                self.expiry.remove(&key);
            }
        }
        if self.order.is_empty() {
            *self = Self::default();
        }
    }
}

impl From<VecDeque<(Timestamp, u64)>> for Recent {
    fn from(order: VecDeque<(Timestamp, u64)>) -> Self {
        Self { expiry: order.iter().map(|&(expiry, key)| (key, expiry)).collect(), order }
    }
}

impl Serialize for Recent {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.order.serialize(to)
    }
}

/// The tasks that have stopped, or the nodes that have gone, within [`limits::MEMORY`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoppedNames {
    pub names: Option<Box<Recent>>,
    /// When the first and the last stop arrived. These outlast the names.
    pub first_and_last: Option<(Timestamp, Timestamp)>,
}

impl StoppedNames {
    pub(crate) fn contains(&self, name: &str, now: Timestamp) -> bool {
        self.names.as_ref().is_some_and(|names| names.contains(xxh3_64(name.as_bytes()), now))
    }

    /// Whether an event of `time` could be from before a stop whose name has been forgotten.
    pub(crate) fn may_have_forgotten(&self, time: Timestamp, now: Timestamp) -> bool {
        let forgotten_through = now - limits::MEMORY;
        self.first_and_last
            .is_some_and(|(first, last)| first <= forgotten_through && time <= last.min(forgotten_through))
    }

    pub(crate) fn len(&self) -> usize {
        self.names.as_ref().map_or(0, |names| names.len())
    }

    pub(crate) fn insert(&mut self, name: &str, now: Timestamp) {
        self.first_and_last = Some((self.first_and_last.map_or(now, |(first, _)| first), now));
        let (names, digest) = (self.names.get_or_insert_default(), xxh3_64(name.as_bytes()));
        names.insert(digest, now + limits::MEMORY, now, limits::STOPPED_PER_TARGET);
    }

    pub(crate) fn tidy(&mut self, now: Timestamp) {
        self.names.iter_mut().for_each(|names| names.forget(now, usize::MAX));
        self.names.take_if(|names| names.is_empty());
    }
}
