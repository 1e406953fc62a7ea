//! The nodes that a group's command names, and those that it must not take.

use super::group_rules::Case;
use super::report::{LISTED, Stay};
use crate::core::input::NodeState;
use crate::core::name::Text;
use crate::core::pacing::Verdict;
use crate::core::policy::Mode;
use crate::core::record::{Code, Command};
use crate::core::state::CommandStatus;
use crate::core::state::pool::{FailedDrain, Node};
use crate::core::time::Timestamp;

impl Case<'_> {
    /// The nodes that a command names, and how many more it has no room for. `None` where naming
    /// them takes a survey, and the plan has none.
    pub(crate) fn removal(&self, verdict: Verdict) -> Option<(Vec<Text>, u32)> {
        let chosen: Vec<&Text> = match verdict {
            Verdict::Command(next, _) if next.is_withdrawal => {
                let nameless = self.group_state.overdue - self.group_state.stuck.len() as u32;
                self.group_state
                    .stuck
                    .iter()
                    .take((self.gate.desired - next.to).saturating_sub(nameless) as usize)
                    .collect()
            }
            Verdict::Command(next, code) if next.to < self.gate.desired => {
                let candidates = self.plan.candidates.as_ref()?;
                let spare = &candidates.spare[self.group];
                let nameless = if code == Code::Spare {
                    spare.unnamed
                } else {
                    self.group_state.unnamed_nodes() + self.group_state.overdue
                };
                // A bound takes nodes that are not spare as well: those with pinned tasks last.
                let mut others: Vec<_> = candidates
                    .stays
                    .iter()
                    .filter(|stay| {
                        stay.group == self.group_state.name
                            && !matches!(stay.stay, Stay::Protected { .. } | Stay::Cordoned)
                    })
                    .collect();
                others.sort_by_key(|other| {
                    (matches!(other.stay, Stay::Pinned { .. }), other.stay == Stay::Vetoed)
                });
                let others = others.into_iter().filter(|_| code != Code::Spare).map(|stay| &stay.node);
                let count = self.group_state.counted.saturating_sub(next.to).saturating_sub(nameless);
                spare.named.iter().chain(others).take(count as usize).collect()
            }
            _ => return Some((Vec::new(), 0)),
        };
        // A consumer may miss a command, so the next names its nodes again while there is no sign of it.
        let again = self.unanswered().filter(|node| !must_stay(node)).map(|node| &node.name);
        let all: Vec<&Text> = again.chain(chosen).collect();
        let listed = Command::cap_remove(all.iter().copied());
        let unlisted = (all.len() - listed.len()) as u32;
        Some((listed, unlisted))
    }

    /// The nodes that will be named once a debounce or a cooldown has passed.
    pub(crate) fn going(&self, verdict: Verdict) -> Vec<Text> {
        let is_on_course = matches!(verdict.code(), Code::Debounce | Code::Cooldown | Code::Spare)
            && self.gate.pacing.mode == Mode::Active
            && self.wanted() < self.gate.desired;
        let candidates = self.plan.candidates.iter().filter(|_| is_on_course);
        candidates.flat_map(|candidates| &candidates.spare[self.group].named).take(LISTED).cloned().collect()
    }

    fn unanswered(&self) -> impl Iterator<Item = &Node> {
        self.target.group.iter().flat_map(|facts| facts.unanswered(self.target.scaling.sent(), self.pool))
    }

    /// A node that an unanswered command named, and that has since become one to keep.
    pub(crate) fn reclaimed_node(&self) -> Option<&Node> {
        self.unanswered().find(|node| must_stay(node))
    }

    /// A node whose removal the platform has yet to answer for, and how long that is waited for. A
    /// platform need not answer, unless it has promised reports or has begun to drain the node.
    pub(crate) fn drain_under_way(&self) -> Option<(&Node, Timestamp)> {
        let (group, scaling) = (self.target.group.as_ref()?, &self.target.scaling);
        group.leaving().find_map(|(name, generation)| {
            let sent = scaling.sent().iter().find(|sent| Some(sent.generation) == generation)?;
            let (node, until) = (self.pool.node(name)?, sent.time + group.timeout());
            let will_answer =
                scaling.platform.silent_at().is_some() || node.state == Some(NodeState::Draining);
            (sent.status == CommandStatus::Sent && will_answer && self.gate.now < until)
                .then_some((node, until))
        })
    }

    /// The node that is next to be tried again, of those that failed to drain.
    pub(crate) fn next_drain_retry(&self) -> Option<(&Text, &FailedDrain)> {
        let drains = self.target.group.iter().flat_map(|facts| facts.failures.drains());
        drains.filter(|(_, drain)| drain.retry_at > self.gate.now).min_by_key(|(_, drain)| drain.retry_at)
    }

    /// Those that not even a bound or an override removes.
    pub(crate) fn protected_nodes(&self) -> u32 {
        let is_counted =
            |node: &Node| self.target.group.as_ref().is_some_and(|facts| !facts.is_leaving(&node.name));
        let own =
            self.pool.nodes().filter(|node| node.state.is_some() && node.group == self.group_state.name);
        own.filter(|node| node.is_protected() && is_counted(node)).count() as u32
    }
}

fn must_stay(node: &Node) -> bool {
    node.pinned > 0 || node.is_protected()
}
