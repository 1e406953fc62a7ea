//! Why no new node would hold a task, in a few words.

use std::fmt;

use itertools::Itertools;

use super::filter::Filter;
use super::nodes::Nodes;
use super::rule::{Rule, Test};
use super::selector::{LabelSelector, Selector};
use super::space;
use super::task::PendingTasks;
use crate::core::constraints::{NODE_NAME, NodeTerms};
use crate::core::number::Figure;

/// Characters of a reason. A rule may list a thousand values, and reasons are logged.
const LONGEST_REASON: usize = 300;

impl Nodes {
    /// The first thing that rules out the last of the groups.
    pub(crate) fn why_no_group_holds(&self, need: &PendingTasks) -> String {
        self.first_obstacle(need).chars().take(LONGEST_REASON).collect()
    }

    fn first_obstacle(&self, need: &PendingTasks) -> String {
        let (index, mut templates) = (self.pool.index(), self.pool.template_hosts().collect_vec());
        let all = templates.len();
        let is_large_enough = |group: usize| space::fits(&need.amounts, &self.kinds[group].room);
        for filter in Filter::all_of(&need.shape) {
            let passing = filter.passing(index);
            // If only tainted groups are large enough, the taint is the thing to know.
            if matches!(filter, Filter::Taints(_))
                && templates.iter().any(|(_, group)| is_large_enough(*group))
            {
                templates.retain(|(_, group)| is_large_enough(*group));
            }
            let before = templates.clone();
            templates.retain(|(host, _)| passing.contains(*host));
            if !templates.is_empty() {
                continue;
            }
            let group = if before.len() < all { "group that otherwise suits it" } else { "group" };
            return match filter {
                Filter::Label(key, value) => format!("no {group} has the label {key}={value}"),
                Filter::NodeAffinity(terms) => format!("no {group} has {}", any_of(terms)),
                Filter::Volume(volume) => {
                    let name =
                        if volume.name.is_empty() { String::new() } else { format!(" {}", volume.name) };
                    format!("its volume{name} needs {}, which no {group} has", any_of(&volume.node_affinity))
                }
                Filter::Taints(tolerations) => {
                    let first = |(host, _): &(usize, usize)| {
                        index.hosts[*host].taints.iter().find(|taint| taint.repels(tolerations))
                    };
                    format!("untolerated taint {}", before.iter().filter_map(first).unique().join(", "))
                }
            };
        }
        let suitable = templates.iter().map(|(_, group)| &self.kinds[*group].room[..]).collect_vec();
        templates.retain(|(_, group)| is_large_enough(*group));
        let Some((host, _)) = templates.first() else {
            return self.shortage(need, &suitable, suitable.len() < all);
        };
        let mut predicate = self.predicate();
        let rules = predicate.rules_for(&need.shape);
        match predicate.failed_check(&rules, *host) {
            Some(check) if index.hosts[*host].label(&check.rule.key).is_none() => {
                format!("new nodes lack the label {}, which its rules go by", check.rule.key)
            }
            Some(check) => check.rule.to_string(),
            None => "its affinity puts all such tasks on one node, which they would overfill".into(),
        }
    }

    fn shortage(&self, need: &PendingTasks, rooms: &[&[f64]], are_some: bool) -> String {
        let group = if are_some { "group that suits it" } else { "group" };
        if rooms.iter().all(|room| space::size(room) == 0.0) {
            return format!("no {group} states its resources, or has had a node to learn them from");
        }
        let most = |at: usize| rooms.iter().map(|room| room[at]).fold(0.0, f64::max);
        let largest = self.space.resources(&(0..self.space.width()).map(most).collect_vec());
        match need.shape.resources.iter().find(|(name, amount)| *amount > largest.get(name)) {
            Some((name, amount)) if largest.get(name) == 0.0 => {
                format!("needs {name} {}; no {group} offers any", Figure(amount))
            }
            Some((name, amount)) => {
                format!(
                    "needs {name} {}; the largest {group} offers {}",
                    Figure(amount),
                    Figure(largest.get(name))
                )
            }
            None => format!("no {group} offers all of that on one node"),
        }
    }
}

fn any_of(terms: &NodeTerms) -> String {
    terms
        .iter()
        .map(|term| if term.is_empty() { "an empty term".into() } else { term.iter().join(" and ") })
        .join(", or ")
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.requirements.is_empty() {
            f.write_str("any task")
        } else {
            self.requirements.iter().format(",").fmt(f)
        }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = if self.key.as_str() == NODE_NAME { "node" } else { self.key.as_str() };
        match &self.selector {
            Selector::Port(port) => write!(f, "a daemon holds the host port {port} on every new node"),
            Selector::Target(target) => write!(f, "every new node has a daemon of {target}"),
            Selector::Avoiding(term) => {
                write!(f, "other tasks' anti-affinity to {} leaves it no {key}", term.selector)
            }
            Selector::Labels(selectors) => {
                let tasks = selectors.iter().unique().format(" and ");
                match self.test {
                    Test::FewerThan(_) => write!(f, "its anti-affinity to {tasks} leaves it no {key}"),
                    Test::AtLeastOne => {
                        write!(f, "its affinity needs {tasks} in the same {key}, and no new node would be")
                    }
                    Test::Skew(skew) => {
                        write!(f, "a new node would skew its spread by {key} beyond {}", skew.max)
                    }
                }
            }
        }
    }
}
