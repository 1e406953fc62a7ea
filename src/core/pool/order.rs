//! The order in which placement tries nodes.

use std::cmp::Reverse;
use std::sync::Arc;

use super::demand::Need;
use super::index::{Index, Rank, Search};
use super::nodes::Nodes;
use crate::core::name::Labels;
use crate::core::policy::OrderChoice;

/// Sets of required labels that get an index of their own. The rest share one of all nodes.
const INDEXES: usize = 64;

/// An iterator over the nodes to try for a task. The first that [accepts](Nodes::accepts) the task
/// gets it. Each placement gets a new order, so that none keeps anything between decisions.
pub trait Order {
    /// Starts again for a task. Whatever depends only on the task belongs here.
    fn reset(&mut self, need: &Need, nodes: &Nodes);

    /// The index of the next node to try. `None` gives up on the task.
    fn next(&mut self, need: &Need, nodes: &Nodes) -> Option<usize>;

    /// The task went to this node.
    fn matched(&mut self, _node: usize, _nodes: &Nodes) {}

    /// This node's room has changed, by a match or because a trial was taken back.
    fn changed(&mut self, _node: usize, _nodes: &Nodes) {}

    /// Whether a like task would match the same node again while that has room, and then go on from
    /// there. If so, like tasks are placed together, after a single reset.
    fn fills(&self) -> bool {
        false
    }
}

/// The orders that a policy can name. They skip nodes without room through an index.
#[derive(Debug)]
pub struct BuiltInOrder {
    choice: OrderChoice,
    indexes: Vec<(Option<Arc<Labels>>, Index)>,
    /// The index of the task in hand.
    current: usize,
    search: Search,
    last_match: Option<usize>,
    /// Where the search began, if the nodes before that are still to be tried.
    wraps_at: Option<usize>,
}

impl BuiltInOrder {
    pub fn new(choice: OrderChoice) -> Self {
        Self {
            choice,
            indexes: Vec::new(),
            current: 0,
            search: Search::default(),
            last_match: None,
            wraps_at: None,
        }
    }

    fn index(&self, requires: Option<&Labels>, nodes: &Nodes) -> Index {
        let mut members: Vec<usize> =
            (0..nodes.len()).filter(|node| nodes.has_labels(*node, requires)).collect();
        match &self.choice {
            OrderChoice::Tightest => Index::new(members, Rank::Tightness, nodes),
            OrderChoice::Priority(label) => {
                // Numbers, the highest first; then other values by name; then nodes without the label.
                members.sort_by_cached_key(|node| {
                    let value = nodes.label(*node, label);
                    let number = value.and_then(|value| value.parse::<f64>().ok()).filter(|n| n.is_finite());
                    let number = number.map(|number| (number * 1e6) as i128);
                    (!nodes.is_ready(*node), Reverse(number), value.is_none(), value)
                });
                Index::new(members, Rank::AsGiven, nodes)
            }
            _ => Index::new(members, Rank::AsGiven, nodes),
        }
    }
}

impl Order for BuiltInOrder {
    fn reset(&mut self, need: &Need, nodes: &Nodes) {
        let find =
            |requires: &Option<Arc<Labels>>| self.indexes.iter().position(|(known, _)| known == requires);
        let has_own = find(&need.shape.requires).is_some() || self.indexes.len() < INDEXES;
        let requires = need.shape.requires.clone().filter(|_| has_own);
        self.current = find(&requires).unwrap_or(self.indexes.len());
        if self.current == self.indexes.len() {
            let index = self.index(requires.as_deref(), nodes);
            self.indexes.push((requires, index));
        }
        let index = &mut self.indexes[self.current].1;
        index.tidy(nodes);
        let from = match (&self.choice, self.last_match) {
            (OrderChoice::LastMatch, Some(last)) => index.place_from(last),
            (OrderChoice::AfterLastMatch, Some(last)) => index.place_from(last + 1),
            _ => 0,
        };
        self.wraps_at = Some(from).filter(|from| *from > 0);
        self.search.start(from..usize::MAX);
    }

    fn next(&mut self, need: &Need, nodes: &Nodes) -> Option<usize> {
        let index = &self.indexes[self.current].1;
        self.search.next(index, &need.amounts, nodes).or_else(|| {
            self.search.start(0..self.wraps_at.take()?);
            self.search.next(index, &need.amounts, nodes)
        })
    }

    fn matched(&mut self, node: usize, _: &Nodes) {
        self.last_match = Some(node);
    }

    fn changed(&mut self, node: usize, nodes: &Nodes) {
        self.indexes.iter_mut().for_each(|(_, index)| index.update(node, nodes));
    }

    fn fills(&self) -> bool {
        self.choice != OrderChoice::AfterLastMatch
    }
}
