//! Refuses a change of size that could make a cloud delete a node which was not drained.
//! There is no I/O here.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::drain::{Member, Stage};
use super::groups::Resize;
use crate::core::record::{Command, Direction};

/// Names in a refusal.
const SHOWN: usize = 5;

/// What to ask of the cloud for a command. `size` is the cloud's own, where it can be read, and
/// `members` are all the group's registered nodes.
pub(super) fn safe_resize<'a>(
    command: &'a Command,
    size: Option<u32>,
    members: &[Member],
) -> Result<Resize<'a>> {
    let names: BTreeSet<_> = command.remove.iter().collect();
    let (is_size_known, size) = (size.is_some(), size.unwrap_or(command.from));
    // A command names again the nodes of an earlier one that has not been answered. That one may
    // have been passed over, so that they are still part of `size`, or carried out since.
    ensure!(
        command.direction == Direction::Up || size as usize <= command.from as usize + names.len(),
        "the group has {size} nodes, not the {} that were planned for",
        command.from
    );
    let shrink = size.saturating_sub(command.to) as usize;
    let is_fresh = |member: &Member| names.contains(&member.node) && member.stage() != Some(Stage::Deleting);
    let fresh_suffice = members.iter().filter(|member| is_fresh(member)).count() >= shrink;
    let (named, others): (Vec<_>, Vec<_>) =
        members.iter().partition(|member| is_fresh(member) || names.contains(&member.node) && !fresh_suffice);

    // A node's object can outlive its machine. So a silent node may or may not be part of `size`.
    let is_covered_by_names = shrink <= named.iter().filter(|member| member.is_reporting).count();
    let needs_a_place =
        |member: &&Member| match (member.stage() == Some(Stage::Deleting), member.is_reporting) {
            (false, true) => true,
            (true, false) => false,
            // Its machine may exist, which matters only if the cloud is left to choose one.
            (false, false) | (true, true) => !is_covered_by_names,
        };
    let staying: Vec<_> = others.iter().copied().filter(needs_a_place).collect();
    ensure!(
        staying.len() <= command.to as usize,
        "a size of {} could take a node that was not drained: {} are registered and not named, such as {}",
        command.to,
        staying.len(),
        staying.iter().take(SHOWN).map(|member| &member.node).format(", ")
    );

    let withdraw = shrink.saturating_sub(if is_size_known { named.len() } else { names.len() }) as u32;
    Ok(Resize {
        command,
        nodes: named.iter().map(|member| member.node.clone()).collect(),
        machines: named.iter().map(|member| member.machine.clone()).collect(),
        withdraw,
        keep: others.iter().map(|member| member.machine.clone()).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::super::drain::Mark;
    use super::super::groups::tests::command;
    use super::*;
    use crate::core::time::Timestamp;

    /// `nodes` such as `a b? c!`, where `?` is silent and `!` is being deleted. Gives the machines and the withdrawal.
    fn resize(
        from: u32,
        to: u32,
        remove: &[&str],
        size: Option<u32>,
        nodes: &str,
    ) -> Result<(Vec<String>, u32)> {
        let members = nodes.split(' ').map(|node| Member {
            node: node[..1].parse().unwrap(),
            machine: node[..1].to_uppercase(),
            is_reporting: !node.contains('?'),
            kept_by: None,
            mark: node.contains('!').then_some(Mark { stage: Stage::Deleting, since: Timestamp::EPOCH }),
        });
        let command = command(from, to, remove);
        safe_resize(&command, size, &members.collect_vec()).map(|change| (change.machines, change.withdraw))
    }

    #[test]
    fn a_removal_and_a_withdrawal_are_told_apart() {
        assert_eq!(resize(3, 2, &["c"], Some(3), "a b c").unwrap(), (vec!["C".into()], 0));
        assert_eq!(resize(5, 3, &[], Some(5), "a b c").unwrap(), (vec![], 2));
        assert_eq!(resize(5, 2, &["c"], None, "a b c").unwrap(), (vec!["C".into()], 2));
        assert_eq!(resize(3, 2, &["c"], Some(3), "a b c?").unwrap(), (vec!["C".into()], 0));
    }

    #[test]
    fn a_shrink_that_could_take_an_unnamed_node_is_refused() {
        for size in [None, Some(3)] {
            for (remove, nodes) in
                [(&[][..], "a b c"), (&[], "a b c?"), (&[], "a b c!"), (&["d"], "a b c d?")]
            {
                let refusal = resize(3, 2, remove, size, nodes).unwrap_err().to_string();
                assert!(refusal.contains("not drained"), "{nodes}: {refusal}");
            }
            // The command before this one, for `c`, failed.
            assert!(resize(2, 1, &["b"], size, "a b c").is_err());
        }
        assert!(resize(1, 2, &[], None, "a b c").is_err(), "a hook that only sets the size would shrink it");
    }

    #[test]
    fn the_nodes_of_an_earlier_command_go_once() {
        for size in [None, Some(2)] {
            for nodes in ["a b", "a b c!"] {
                assert_eq!(resize(2, 1, &["c", "b"], size, nodes).unwrap(), (vec!["B".into()], 0));
            }
        }
        assert_eq!(resize(2, 1, &["c", "b"], Some(3), "a b c").unwrap(), (vec!["B".into(), "C".into()], 0));
        // A restart came between the mark and the call of the hook.
        assert_eq!(resize(3, 2, &["c"], Some(3), "a b c!").unwrap(), (vec!["C".into()], 0));
    }

    #[test]
    fn the_objects_of_deleted_machines_stop_nothing() {
        assert!(resize(2, 1, &["b"], Some(2), "a b c! d?").is_ok());
        assert!(resize(3, 2, &[], Some(3), "a b c!?").is_ok());
        assert!(resize(1, 2, &[], None, "a b? c? d!").is_ok());
    }
}
