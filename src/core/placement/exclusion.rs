//! Which waiting tasks may share one node, where that node has no labels to go by: it is yet to be
//! bought, or they take turns on it. These are the predicate's rules whose domain is a single node.

use itertools::Itertools;
use smallvec::SmallVec;

use super::hosts::is_per_node;
use super::rule::{Rule, Test};
use super::selector::{Avoided, Profile, Selectors};
use super::task::PendingTasks;

/// One task's part in the rules of a list of tasks. A *set* is the tasks that one selector selects.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Exclusions {
    /// It may join a node only while that holds fewer than so many of each of these sets.
    limits: SmallVec<[(u32, u32); 1]>,
    /// The sets that it is in, in order.
    sets: SmallVec<[u32; 2]>,
}

impl Exclusions {
    /// One for each of `needs`.
    pub(crate) fn among(needs: &[PendingTasks]) -> Vec<Self> {
        let mut all = vec![Self::default(); needs.len()];
        if !needs.iter().any(|need| need.shape.has_task_rules()) {
            return all;
        }
        let profiles = needs.iter().map(|need| Profile::of_pending(&need.shape)).collect_vec();
        let mut avoided = Avoided::default();
        profiles.iter().for_each(|profile| avoided.add_terms_of(profile));
        let limits = needs.iter().zip(&profiles).map(|(need, profile)| {
            let imposed = avoided.selecting(profile).map(|(_, term)| Rule::imposed_by(term));
            let rules = Rule::all_of(&need.shape, profile).into_iter().chain(imposed);
            let limits = rules.filter(|rule| is_per_node(&rule.key)).filter_map(|rule| match rule.test {
                Test::FewerThan(limit) => Some((rule.selector, limit)),
                Test::Skew(_) => need.most_on_a_new_node.map(|most| (rule.selector, most)),
                Test::AtLeastOne => None,
            });
            limits.collect_vec()
        });
        let limits = limits.collect_vec();

        // Sets are numbered in an order of their own, so that the order of `needs` decides nothing.
        let mut sets = Selectors::default();
        for selector in limits.iter().flatten().map(|(selector, _)| selector).unique().sorted() {
            sets.insert(selector.clone(), ());
        }
        for ((own, limits), profile) in all.iter_mut().zip(limits).zip(&profiles) {
            let numbered =
                limits.into_iter().map(|(selector, limit)| (sets.insert(selector, ()) as u32, limit));
            own.limits = numbered.sorted().collect();
            own.sets = sets.selecting(profile).map(|(set, ())| set as u32).collect();
        }
        all
    }

    /// Whether it may share a node with any tasks at all.
    pub(crate) fn is_empty(&self) -> bool {
        self.limits.is_empty() && self.sets.is_empty()
    }

    /// How many such tasks may join a node that holds so many each of these others.
    pub(crate) fn room_beside<'a>(&self, held: impl Iterator<Item = (&'a Self, u32)> + Clone) -> u32 {
        let room = self.limits.iter().map(|(set, limit)| {
            let present = held.clone().filter(|(other, _)| other.sets.contains(set)).map(|(_, count)| count);
            match limit.saturating_sub(present.fold(0, u32::saturating_add)) {
                room if room == 0 || self.sets.contains(set) => room,
                _ => u32::MAX,
            }
        });
        room.min().unwrap_or(u32::MAX)
    }

    /// How many such tasks an empty node may take.
    pub(crate) fn most_alone(&self) -> u32 {
        self.room_beside(std::iter::empty())
    }
}
