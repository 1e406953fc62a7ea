//! The order in which placement tries nodes.

use std::cmp::Reverse;
use std::sync::Arc;

use super::hosts::{FEW, HostSet};
use super::index::{Index, Rank, Search};
use super::nodes::{Candidates, Nodes};
use super::task::PendingTasks;
use crate::core::policy::OrderChoice;

/// Sets of candidate nodes that get an index of their own. The rest share one of all nodes.
const INDEXES: usize = 64;
/// A few candidates that are at most one in this many nodes are indexed for one search, and not kept.
const SMALL_SHARE: usize = 16;

/// An iterator over the nodes to try for a task. The first that [accepts](Nodes::accepts) the task
/// gets it. Each placement gets a new order, so that none keeps anything between decisions.
pub trait Order {
    /// Starts again for a task. Whatever depends only on the task belongs here.
    fn reset(&mut self, need: &PendingTasks, nodes: &Nodes);

    /// The index of the next node to try. `None` gives up on the task.
    fn next(&mut self, need: &PendingTasks, nodes: &Nodes) -> Option<usize>;

    /// The task went to this node.
    fn matched(&mut self, _node: usize, _nodes: &Nodes) {}

    /// This node's room has changed, or whether it takes tasks at all.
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
    indexes: Vec<Indexed>,
    /// The index of the task in hand, unless that has so few candidates that they are in `few`.
    current: Option<usize>,
    few: Option<Index>,
    /// Each node that has changed, in turn. An index takes them in when it is next used.
    changes: Vec<usize>,
    search: Search,
    last_match: Option<usize>,
    /// Where the search began, if the nodes before that are still to be tried.
    wraps_at: Option<usize>,
}

#[derive(Debug)]
struct Indexed {
    /// `None` is all nodes.
    candidates: Option<Arc<HostSet>>,
    index: Index,
    changes_seen: usize,
}

impl Indexed {
    fn catch_up(&mut self, changes: &[usize], nodes: &Nodes) {
        changes[self.changes_seen..].iter().for_each(|node| self.index.update(*node, nodes));
        self.changes_seen = changes.len();
    }
}

impl BuiltInOrder {
    pub fn new(choice: OrderChoice) -> Self {
        Self {
            choice,
            indexes: Vec::new(),
            current: None,
            few: None,
            changes: Vec::new(),
            search: Search::default(),
            last_match: None,
            wraps_at: None,
        }
    }

    /// Finds or makes the index for these candidates, and brings it up to date.
    fn select(&mut self, candidates: Option<Arc<HostSet>>, nodes: &Nodes) -> usize {
        let find =
            |wanted: &Option<Arc<HostSet>>| self.indexes.iter().position(|known| known.candidates == *wanted);
        let has_own = self.indexes.len() < INDEXES || find(&candidates).is_some();
        let candidates = candidates.filter(|_| has_own);
        let at = find(&candidates).unwrap_or(self.indexes.len());
        if at == self.indexes.len() {
            let index = self.index(candidates.as_deref(), nodes);
            self.indexes.push(Indexed { candidates, index, changes_seen: self.changes.len() });
        }
        self.indexes[at].catch_up(&self.changes, nodes);
        self.indexes[at].index.tidy(nodes);
        at
    }

    fn index(&self, candidates: Option<&HostSet>, nodes: &Nodes) -> Index {
        let mut members: Vec<usize> = match candidates {
            Some(hosts) => hosts.ones().take_while(|host| *host < nodes.len()).collect(),
            None => (0..nodes.len()).collect(),
        };
        match &self.choice {
            OrderChoice::Tightest => Index::new(members, Rank::Tightness, nodes),
            OrderChoice::Emptiest => Index::new(members, Rank::Emptiness, nodes),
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
    fn reset(&mut self, need: &PendingTasks, nodes: &Nodes) {
        let Candidates { among: candidates, except } = nodes.candidates(&need.shape);
        let most = FEW.min(nodes.len() / SMALL_SHARE);
        let few = candidates
            .as_deref()
            .filter(|hosts| hosts.ones().nth(most).is_none_or(|host| host >= nodes.len()));
        self.search.skipped = except;
        self.few = few.map(|hosts| self.index(Some(hosts), nodes));
        self.current = self.few.is_none().then(|| self.select(candidates, nodes));
        let Some(index) = self.current.map(|at| &self.indexes[at].index).or(self.few.as_ref()) else {
            return;
        };
        let from = match (&self.choice, self.last_match) {
            (OrderChoice::LastMatch, Some(last)) => index.place_from(last),
            (OrderChoice::AfterLastMatch, Some(last)) => index.place_from(last + 1),
            _ => 0,
        };
        self.wraps_at = Some(from).filter(|from| *from > 0);
        self.search.start(from..usize::MAX);
    }

    fn next(&mut self, need: &PendingTasks, nodes: &Nodes) -> Option<usize> {
        let index = self.current.map(|at| &self.indexes[at].index).or(self.few.as_ref())?;
        self.search.next(index, &need.amounts, nodes).or_else(|| {
            self.search.start(0..self.wraps_at.take()?);
            self.search.next(index, &need.amounts, nodes)
        })
    }

    fn matched(&mut self, node: usize, _: &Nodes) {
        self.last_match = Some(node);
    }

    fn changed(&mut self, node: usize, nodes: &Nodes) {
        self.changes.push(node);
        if let Some(current) = self.current {
            self.indexes[current].catch_up(&self.changes, nodes);
        }
    }

    fn fills(&self) -> bool {
        !matches!(self.choice, OrderChoice::AfterLastMatch | OrderChoice::Emptiest)
    }
}
