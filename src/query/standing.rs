//! Where one target stands, and why it may need a look.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::targets::IN_FORCE;
use super::{DecisionRow, Level};
use crate::core::name::Name;
use crate::core::policy::Mode;
use crate::core::pool::GroupReport;
use crate::core::record::Code;
use crate::core::state::ActiveOverride;
use crate::core::time::{Span, Timestamp};

/// How long a command may go with no answer, and no sign of being followed, before that is a fault.
pub(super) const UNANSWERED_AFTER: Span = Span::minutes(1);
/// What a hold's words have between its rule and the override that it quotes.
const OVERRIDDEN: &str = ", overridden ";

/// Every target, with what tells it apart. `concerns` has a bit for each [`Concern`]. It reads the
/// last decision only where the hold can mask some trouble, so that it is quick for them all.
/// `names` is SQL for an array. Unless it is empty, only those and their groups need be read.
pub(super) fn standing(names: &str) -> String {
    let bits =
        Concern::HOLDS.map(|(hold, concern)| format!("WHEN '{hold}' THEN {}", concern.bit())).join(" ");
    let (unanswered, manual) = (Concern::Unanswered.bit(), Concern::Manual.bit());
    let patience = UNANSWERED_AFTER.secs_f64();
    format!("
    WITH counts AS (
        SELECT *, CASE WHEN pending + starting + running <> desired THEN unanswered_since END AS awaited_since,
               CASE WHEN hold NOT IN ('steady', 'at_min', 'no_data') THEN (
                   SELECT inputs ->> 'masked' FROM evenkeel.recent_decisions d
                   WHERE d.cluster = $1 AND d.target = a.target ORDER BY position DESC LIMIT 1) END AS masked
        FROM evenkeel.allocations a WHERE cluster = $1 AND (cardinality({names}) = 0 OR target ^@ ANY ({names}))
    ), groups AS (
        SELECT target || '/' || (jsonb_array_elements(policy -> 'groups') ->> 'name') AS target, target AS pool
        FROM evenkeel.settings WHERE cluster = $1 AND policy ? 'groups'
    )
    SELECT a.*, g.pool, p.group_awaited_since, s.policy ->> 'mode' AS mode, s.override,
           CASE WHEN s.policy ? 'groups' THEN 'pool' WHEN s.policy IS NOT NULL THEN 'service'
                WHEN g.pool IS NOT NULL THEN 'group' ELSE 'unmanaged' END AS kind,
           CASE a.hold {bits} ELSE 0 END | CASE a.masked {bits} ELSE 0 END
           | CASE WHEN s.override IS NOT NULL THEN {manual} ELSE 0 END
           | CASE WHEN least(a.awaited_since, p.group_awaited_since) < now() - interval '{patience} seconds'
                  THEN {unanswered} ELSE 0 END AS concerns
    FROM counts a
    LEFT JOIN groups g USING (target)
    LEFT JOIN (SELECT pool AS target, min(awaited_since) AS group_awaited_since
               FROM groups JOIN counts USING (target) GROUP BY pool) p USING (target)
    LEFT JOIN (SELECT target, policy, CASE WHEN {IN_FORCE} THEN override END AS override
               FROM evenkeel.settings WHERE cluster = $1) s USING (target)"
    )
}

/// Why a target needs a look, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Concern {
    /// The platform refused its last command, or does not deliver what was ordered.
    Failing,
    /// For a minute, its last command has had no answer, and its tasks have not followed.
    Unanswered,
    /// It lacks samples, a count, an inventory or word from its platform.
    Blind,
    /// It needs more than it may have.
    Limited,
    /// A person has paused it, or set its count or bounds.
    Manual,
}

impl Concern {
    const ALL: [Self; 5] = [Self::Failing, Self::Unanswered, Self::Blind, Self::Limited, Self::Manual];

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Failing => "failing",
            Self::Unanswered => "unanswered",
            Self::Blind => "without data",
            Self::Limited => "at a limit",
            Self::Manual => "paused or overridden",
        }
    }

    pub(super) fn bit(self) -> i32 {
        1 << self as i32
    }

    pub(super) fn among(bits: i32) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |concern| bits & concern.bit() != 0)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Service,
    Pool,
    Group,
    /// It has a count and no policy.
    #[default]
    Unmanaged,
}

/// A target now. From `action` on, the fields are those of its last decision.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TargetRow {
    pub target: Name,
    pub kind: Kind,
    /// Of a group.
    pub pool: Option<Name>,
    pub mode: Option<Mode>,
    /// The worst of `concerns`.
    pub concern: Option<Concern>,
    pub concerns: Vec<Concern>,
    pub hold: Option<Code>,
    /// The trouble that `hold` outranks, such as missing data under a pause.
    pub masked: Option<Code>,
    pub desired: Option<u32>,
    pub pending: u32,
    pub starting: u32,
    pub running: u32,
    pub stopping: u32,
    /// Without it, the four counts above are not known.
    pub reports_tasks: Option<bool>,
    pub r#override: Option<ActiveOverride>,
    /// For a pool, the oldest of its groups'.
    pub unanswered_since: Option<Timestamp>,
    pub action: Option<String>,
    pub reason: Option<Code>,
    pub explanation: Option<String>,
    pub position: Option<i64>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl TargetRow {
    /// A group as its pool's report had it, with the last decision before then.
    pub(crate) fn of_group(target: Name, group: &GroupReport, last: Option<DecisionRow>) -> Self {
        Self {
            target,
            kind: Kind::Group,
            hold: group.reason,
            reason: group.reason,
            desired: group.desired,
            starting: group.coming,
            running: group.ready,
            stopping: group.draining,
            reports_tasks: Some(true),
            position: last.as_ref().map(|last| last.position),
            since: last.as_ref().map(|last| last.time),
            explanation: last.map(|last| last.why()),
            ..Self::default()
        }
    }

    /// One word for where it stands.
    pub(crate) fn state(&self) -> &'static str {
        let is_calm = self.hold.is_none_or(|hold| Level::of_hold(hold) == Level::Calm);
        match self.kind {
            Kind::Unmanaged => "no_policy",
            _ if is_calm && self.is_unanswered() => "unanswered",
            _ => self.reason.map_or("new", Code::as_str),
        }
    }

    /// One sentence for the same.
    pub(crate) fn why(&self, now: Timestamp) -> String {
        let unanswered = self.unanswered_since.filter(|_| self.is_unanswered()).map(|sent| {
            let command = match self.kind {
                Kind::Pool => "to one of its groups".into(),
                _ => format!("to go to {}", super::count(self.desired)),
            };
            unanswered(&command, &super::when(sent, now))
        });
        let masked = self.masked.map(|masked| format!("also {masked}"));
        match self.state() {
            "no_policy" => "its count is known, and no policy scales it".into(),
            "unanswered" => unanswered.unwrap_or_default(),
            _ => self.explanation.iter().chain(&masked).chain(&unanswered).join("; "),
        }
    }

    /// Since when it has been in its [`state`](Self::state).
    pub(crate) fn state_since(&self) -> Option<Timestamp> {
        if self.state() == "unanswered" { self.unanswered_since } else { self.since }
    }

    pub(crate) fn is_unanswered(&self) -> bool {
        self.concerns.contains(&Concern::Unanswered)
    }

    /// Whether an override sets its count or a bound.
    pub(crate) fn is_overridden(&self) -> bool {
        self.r#override.as_ref().is_some_and(|order| order.count.or(order.min).or(order.max).is_some())
    }

    /// One of its counts of tasks, unless the platform reports none.
    pub(crate) fn known(&self, tasks: u32) -> Option<u32> {
        (self.kind != Kind::Pool && self.reports_tasks.unwrap_or(tasks > 0)).then_some(tasks)
    }

    /// All the words that a list shows of it.
    pub(super) fn text(&self, now: Timestamp) -> String {
        let badges = [(self.kind == Kind::Pool, "pool"), (self.is_overridden(), "override")];
        let badges = badges.into_iter().filter_map(|(is_shown, badge)| is_shown.then_some(badge));
        let concerns = self.concerns.iter().map(|concern| concern.label());
        [self.state(), &self.why(now)].into_iter().chain(badges).chain(concerns).join("\n")
    }

    /// A hold is logged when its code changes, so its words may quote an order that has since been
    /// replaced or has run out. This puts the one in force in its place.
    pub(super) fn quoting(mut self, orders: &BTreeMap<Name, ActiveOverride>) -> Self {
        let (Some(hold), Some(logged)) = (self.hold, &self.explanation) else { return self };
        let bears = |(_, order): &(&Name, &ActiveOverride)| match hold {
            Code::Paused => order.pause,
            Code::Override => order.count.is_some(),
            _ => order.max.or(order.min).is_some(),
        };
        // In the order of precedence. A pool may hold for the order of one of its groups.
        let above = [Some(self.target.as_str()), self.pool.as_deref(), Some(Name::ALL)].into_iter().flatten();
        let prefix = format!("{}/", self.target);
        let below =
            (self.kind == Kind::Pool).then(|| orders.iter().filter(|(name, _)| name.starts_with(&prefix)));
        let in_force = above
            .filter_map(|name| orders.get_key_value(name))
            .chain(below.into_iter().flatten())
            .find(bears);

        let words = match (hold, in_force, logged.split_once(OVERRIDDEN)) {
            (Code::Paused, Some((name, order)), _) => match name.as_str() {
                _ if *name == self.target => format!("paused {order}"),
                Name::ALL => format!("the whole cluster (_all) is paused {order}"),
                other => format!("{other} is paused {order}"),
            },
            (Code::Paused, None, _) | (_, _, None) => return self,
            (_, Some((_, order)), Some((_, rest))) if rest.starts_with(&format!("{order}:")) => return self,
            (_, Some((_, order)), Some((rule, _))) => format!("{rule}{OVERRIDDEN}{order}"),
            (_, None, Some((rule, _))) => rule.into(),
        };
        if matches!(hold, Code::Paused | Code::Override) {
            self.until = in_force.and_then(|(_, order)| order.until);
        }
        Self { explanation: Some(words), ..self }
    }
}

/// `command` follows "the command", and `when` says when it went out.
pub(super) fn unanswered(command: &str, when: &str) -> String {
    format!("the command {command} went out {when}, and the platform has neither answered nor followed")
}
