//! The rules of commands, which are the same on every platform.

use serde_json::Value;

use crate::core::name::Name;
use crate::core::record::{Command, Direction};
use crate::core::time::{Span, Timestamp};

/// How long NATS keeps an answer, unless it needs the room.
const ANSWERS_KEPT: Span = Span::hours(24);

/// A command that has waited longer than this may have been overruled meanwhile.
pub(crate) const FRESH_FOR: Span = Span::seconds(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Apply,
    /// The platform is at the count already, so the answer is `applied`.
    Done,
    /// It would move the count the other way. The count is reported, and nothing is changed.
    Contrary,
    Expired,
}

/// What to do with a command that is newer than any handled. `count` is the platform's, if known.
pub(crate) fn judge(command: &Command, count: Option<u32>, now: Timestamp) -> Verdict {
    let expires = command.expires.unwrap_or(command.time + Command::DOWN_EXPIRY);
    match count.map(|count| Direction::between(count, command.to)) {
        Some(None) => Verdict::Done,
        Some(Some(direction)) if direction != command.direction => Verdict::Contrary,
        _ if command.direction == Direction::Down && now > expires => Verdict::Expired,
        _ => Verdict::Apply,
    }
}

/// Where a person can overrule a target's commands. A group's name starts with its pool's.
pub(crate) fn overruling_subjects(target: &str) -> impl Iterator<Item = String> {
    let names = [target].into_iter().chain(target.rsplit_once('/').map(|(pool, _)| pool));
    let own = names.flat_map(|name| ["override", "policy"].map(|kind| format!("{kind}.{name}")));
    own.chain([format!("override.{}", Name::ALL)])
}

/// The last generation handled before this connector started, from what NATS still holds: the
/// target's last report, and its last command with the time when that was stored. Without this, a
/// restart would undo whatever was done by hand since the last command.
pub(crate) fn handled_before(
    report: Option<&Value>,
    command: Option<(&Command, Timestamp)>,
    now: Timestamp,
) -> u64 {
    let stated = report.and_then(|report| report["generation"].as_u64().or(report["handled"].as_u64()));
    let forgotten = command.filter(|(_, stored)| now - *stored > ANSWERS_KEPT);
    stated.max(forgotten.map(|(command, _)| command.generation)).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SENT: Timestamp = Timestamp::EPOCH;

    fn command(direction: &str, from: u32, to: u32) -> Command {
        let written = json!({
            "id": uuid::Uuid::nil(), "target": "web", "generation": 7, "direction": direction, "from": from, "to": to,
            "reason": {"code": "demand", "text": ""}, "time": SENT,
        });
        serde_json::from_value(written).unwrap()
    }

    #[test]
    fn a_count_only_moves_the_way_that_was_meant() {
        for count in 0..20 {
            assert_eq!(judge(&command("up", 5, 10), Some(count), SENT) == Verdict::Apply, count < 10);
            assert_eq!(judge(&command("down", 15, 10), Some(count), SENT) == Verdict::Apply, count > 10);
        }
        assert_eq!(judge(&command("up", 5, 10), Some(11), SENT), Verdict::Contrary);
        assert_eq!(judge(&command("up", 5, 10), None, SENT), Verdict::Apply);
    }

    #[test]
    fn only_a_down_that_is_still_to_do_expires() {
        let late = SENT + Span::minutes(3);
        assert_eq!(judge(&command("down", 15, 10), Some(15), late), Verdict::Expired);
        assert_eq!(judge(&command("down", 15, 10), None, late), Verdict::Expired);
        assert_eq!(judge(&command("down", 15, 10), Some(10), late), Verdict::Done);
        assert_eq!(judge(&command("up", 5, 10), Some(5), late), Verdict::Apply);
    }

    #[test]
    fn a_restart_repeats_only_a_command_that_is_recent_and_unanswered() {
        let last = command("up", 5, 10);
        let handled = |report: Value, hours| {
            handled_before(Some(&report), Some((&last, SENT)), SENT + Span::hours(hours))
        };
        assert_eq!(handled(json!({"generation": 6}), 1), 6);
        assert_eq!(handled(json!({"handled": 7}), 1), 7);
        assert_eq!(handled(json!(null), 1), 0);
        assert_eq!(handled(json!(null), 25), 7);
    }
}
