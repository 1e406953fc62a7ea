//! The targets, by name and by a small stable id.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::target::Target;
use crate::core::name::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TargetId(u32);

impl TargetId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Each target is copied on write, so a clone for a snapshot costs a pointer a target.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "(Vec<Option<Arc<Target>>>, Vec<TargetId>)")]
pub struct Targets {
    slots: Vec<Option<Arc<Target>>>,
    free: Vec<TargetId>,
    ids: Arc<HashMap<Name, TargetId>>,
    managed: usize,
    /// The sum of the targets' tasks and sources.
    size: usize,
}

impl Targets {
    pub fn id(&self, name: &str) -> Option<TargetId> {
        self.ids.get(name).copied()
    }

    pub fn get(&self, id: TargetId) -> Option<&Target> {
        self.slots.get(id.index())?.as_deref()
    }

    pub fn named(&self, name: &str) -> Option<&Target> {
        self.get(self.id(name)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = (TargetId, &Target)> {
        (0..).map(TargetId).zip(&self.slots).filter_map(|(id, slot)| Some((id, slot.as_deref()?)))
    }

    pub fn managed(&self) -> usize {
        self.managed
    }

    pub fn unmanaged(&self) -> usize {
        self.ids.len() - self.managed
    }

    /// The tasks and sources of all targets.
    pub fn size(&self) -> usize {
        self.size
    }

    /// A copy that holds only these targets. Its totals stay those of the whole.
    pub(super) fn only(&self, kept: impl Iterator<Item = TargetId>) -> Self {
        let mut slots = vec![None; self.slots.len()];
        kept.for_each(|id| slots[id.index()].clone_from(&self.slots[id.index()]));
        Self { slots, free: Vec::new(), ids: self.ids.clone(), managed: self.managed, size: self.size }
    }

    /// The id `steps` along, going round and round.
    pub(super) fn cycle(&self, steps: u64) -> Option<TargetId> {
        steps.checked_rem(self.slots.len() as u64).map(|index| TargetId(index as u32))
    }

    pub(super) fn id_or_add(&mut self, name: &Name) -> TargetId {
        self.id(name).unwrap_or_else(|| {
            let id = self.free.pop().unwrap_or_else(|| {
                self.slots.push(None);
                TargetId(self.slots.len() as u32 - 1)
            });
            self.slots[id.index()] = Some(Target::new(name.clone()).into());
            Arc::make_mut(&mut self.ids).insert(name.clone(), id);
            id
        })
    }

    /// For changes that leave the totals alone: decisions and caches.
    pub(super) fn get_mut(&mut self, id: TargetId) -> Option<&mut Target> {
        self.slots.get_mut(id.index())?.as_mut().map(Arc::make_mut)
    }

    /// Changes a target, and keeps the totals right.
    pub(super) fn edit<T: Default>(&mut self, id: TargetId, change: impl FnOnce(&mut Target) -> T) -> T {
        let Some(target) = self.slots[id.index()].as_mut().map(Arc::make_mut) else { return T::default() };
        let (was_managed, size) = (target.is_managed(), target.size());
        let result = change(target);
        self.managed = self.managed + usize::from(target.is_managed()) - usize::from(was_managed);
        self.size = self.size + target.size() - size;
        result
    }

    /// Gives a target, which is made if it is new, another name. Returns its id, and what had that name.
    pub(super) fn rename(&mut self, old: &Name, new: &Name) -> (TargetId, Option<Arc<Target>>) {
        let displaced = self.id(new).and_then(|id| {
            let displaced = self.slots[id.index()].clone();
            self.edit(id, |target| *target = Target::new(new.clone()));
            self.remove(id);
            displaced
        });
        let id = self.id_or_add(old);
        self.edit(id, |target| target.name = new.clone());
        let ids = Arc::make_mut(&mut self.ids);
        ids.remove(old);
        ids.insert(new.clone(), id);
        (id, displaced)
    }

    /// Only for a target that is unmanaged and empty.
    pub(super) fn remove(&mut self, id: TargetId) -> Option<Name> {
        let name = self.slots[id.index()].take()?.name.clone();
        Arc::make_mut(&mut self.ids).remove(&name);
        self.free.push(id);
        Some(name)
    }
}

impl From<(Vec<Option<Arc<Target>>>, Vec<TargetId>)> for Targets {
    fn from((slots, free): (Vec<Option<Arc<Target>>>, Vec<TargetId>)) -> Self {
        let bare = Self { slots, free, ..Self::default() };
        Self {
            ids: Arc::new(bare.iter().map(|(id, target)| (target.name.clone(), id)).collect()),
            managed: bare.iter().filter(|(_, target)| target.is_managed()).count(),
            size: bare.iter().map(|(_, target)| target.size()).sum(),
            ..bare
        }
    }
}

impl Serialize for Targets {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        (&self.slots, &self.free).serialize(to)
    }
}
