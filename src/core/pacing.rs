//! When a wanted count becomes a command: mode, backoff, debounce, cooldown and step. Services
//! and node groups both go through here.

use super::name::{Name, Text};
use super::policy::{Mode, Pace, Pacing};
use super::record::{Code, Command, Commanded, Cooldown, Decision, Direction, Inputs, Reason, Wanted};
use super::state::{ActiveOverride, ScalingState};
use super::time::{Span, Timestamp};

/// The least cooldown after a command that `step` cut short. With none, all the steps would go
/// out in one instant and the limit would mean nothing.
const BETWEEN_STEPS: Span = Span::seconds(1);

/// A command that may go out now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Move {
    pub to: u32,
    /// `step` kept it from going further.
    pub stepped: bool,
    /// When the debounce window next lets it go further.
    pub changes_at: Timestamp,
    /// It takes back an order whose nodes have not joined.
    pub is_withdrawal: bool,
}

impl Move {
    fn straight_to(to: u32) -> Self {
        Self { to, stepped: false, changes_at: Timestamp::NEVER, is_withdrawal: false }
    }
}

/// A rule that holds a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hold {
    pub code: Code,
    /// [`Timestamp::NEVER`] where it does not end by itself.
    pub until: Timestamp,
}

impl Hold {
    pub(crate) fn open(code: Code) -> Self {
        Self { code, until: Timestamp::NEVER }
    }

    /// Holds as `code` while `now` is before `until`.
    pub(crate) fn before(until: Timestamp, now: Timestamp, code: Code) -> Result<(), Self> {
        if now < until { Err(Self { code, until }) } else { Ok(()) }
    }
}

/// What a service or a node group does at one time.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Verdict {
    Command(Move, Code),
    Hold(Hold),
}

impl Verdict {
    pub(crate) fn code(self) -> Code {
        match self {
            Self::Command(_, code) => code,
            Self::Hold(hold) => hold.code,
        }
    }

    /// The count of the command.
    pub(crate) fn to(self) -> Option<u32> {
        match self {
            Self::Command(next, _) => Some(next.to),
            Self::Hold(_) => None,
        }
    }
}

/// One target's pacing at one time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gate<'a> {
    pub scaling: &'a ScalingState,
    pub pacing: Pacing,
    pub desired: u32,
    pub now: Timestamp,
}

/// Logs the end of the cooldowns that are over, and returns when the next one is.
pub(crate) fn end_cooldowns(scaling: &ScalingState, now: Timestamp, out: &mut Vec<Decision>) -> Timestamp {
    let cooldowns = scaling.cooldowns().iter().copied();
    out.extend(cooldowns.clone().filter(|cooldown| cooldown.ends_at <= now).map(Decision::CooldownEnded));
    cooldowns.map(|cooldown| cooldown.ends_at).filter(|end| *end > now).min().unwrap_or(Timestamp::NEVER)
}

impl Gate<'_> {
    pub(crate) fn pace(&self, direction: Direction) -> Pace {
        match direction {
            Direction::Up => self.pacing.up,
            Direction::Down => self.pacing.down,
        }
    }

    /// The record that the debounce window needs before it can be asked about `wanted`, if any.
    pub(crate) fn news(&self, wanted: Wanted) -> Option<Decision> {
        let is_news = self.pacing.debounces() && self.scaling.debounce().current() != Some(wanted);
        is_news.then_some(Decision::Wanted(wanted))
    }

    /// The rules that even a `bounds` or `override` command obeys.
    pub(crate) fn allows(&self, direction: Direction) -> Result<(), Hold> {
        let obstacle = self.scaling.platform.obstacle();
        if let Some(obstacle) = obstacle.filter(|it| it.direction.is_none_or(|blocked| blocked == direction))
        {
            return Err(Hold::open(obstacle.code));
        }
        if direction == Direction::Down && self.pacing.mode == Mode::UpOnly {
            return Err(Hold::open(Code::UpOnly));
        }
        let backoff = self.scaling.backoff().filter(|backoff| backoff.direction == direction);
        Hold::before(backoff.map_or(Timestamp::EPOCH, |backoff| backoff.until), self.now, Code::Backoff)
    }

    /// Straight to `to`, which differs from `desired`.
    pub(crate) fn force(&self, to: u32) -> Result<Move, Hold> {
        self.allows(if to > self.desired { Direction::Up } else { Direction::Down })?;
        self.unless_shadowed(Move::straight_to(to))
    }

    /// [`Self::force`], for an operator, whose count is tried at once unless it is what just failed.
    fn insist(&self, to: u32) -> Result<Move, Hold> {
        let just_tried = self.scaling.sent().last().is_some_and(|last| last.to == to);
        match self.force(to) {
            Err(Hold { code: Code::Backoff, .. }) if !just_tried => {
                self.unless_shadowed(Move::straight_to(to))
            }
            ruled => ruled,
        }
    }

    /// As far towards `wanted`, which differs from `desired`, as the pace allows, and no lower
    /// than `floor`, which is below `desired`.
    pub(crate) fn towards(&self, wanted: u32, floor: u32) -> Result<Move, Hold> {
        let direction = if wanted > self.desired { Direction::Up } else { Direction::Down };
        let (pace, window) = (self.pace(direction), self.scaling.debounce());
        self.allows(direction)?;
        let (mut to, mut changes_at) = (wanted, Timestamp::NEVER);
        if pace.debounce > Span::ZERO {
            Hold::before(self.debounce_ends(direction), self.now, Code::Debounce)?;
            if let Some((cautious, last_wanted)) = window.more_cautious(direction, self.now - pace.debounce) {
                (to, changes_at) = (cautious, last_wanted + pace.debounce);
            }
        }
        let step = pace.step.map_or(u32::MAX, |step| step.step_from(self.desired) as u32);
        let within_step = to.clamp(self.desired.saturating_sub(step), self.desired.saturating_add(step));
        let next = self.unless_shadowed(Move {
            to: within_step.max(floor),
            stepped: within_step != to,
            changes_at,
            is_withdrawal: false,
        })?;

        let cool_at = self.cooldown_ends(direction);
        // In shadow mode the count can slide back to the one already logged, which ends this hold.
        let until = if self.scaling.shadowed().is_some() && self.now < cool_at {
            cool_at.min(changes_at)
        } else {
            cool_at
        };
        Hold::before(until, self.now, Code::Cooldown).map(|()| next)
    }

    fn debounce_ends(&self, direction: Direction) -> Timestamp {
        match self.pace(direction).debounce {
            Span::ZERO => Timestamp::EPOCH,
            debounce => self.scaling.debounce().since(direction, self.desired) + debounce,
        }
    }

    fn cooldown_ends(&self, direction: Direction) -> Timestamp {
        let cooldowns = self.scaling.cooldowns().iter().filter(|cooldown| cooldown.direction == direction);
        cooldowns.map(|cooldown| cooldown.ends_at).max().unwrap_or_default()
    }

    /// When a hold on the way to `wanted` ends, if it ends by itself. Where one wait hands over to
    /// another, as a debounce does to a cooldown, that is the end of the last. It is for people: the
    /// decider must wake at [`Hold::until`].
    pub(crate) fn ends(&self, verdict: Verdict, wanted: u32) -> Option<Timestamp> {
        let Verdict::Hold(hold) = verdict else { return None };
        let hands_over = matches!(hold.code, Code::Rollout | Code::Debounce);
        let later = Direction::between(self.desired, wanted)
            .filter(|_| hands_over)
            .map(|direction| self.debounce_ends(direction).max(self.cooldown_ends(direction)));
        hold.until.max(later.unwrap_or_default()).finite()
    }

    /// The order of precedence: an override's count, a pause, the bounds, and then `by_demand`.
    #[inline]
    pub(crate) fn rule(
        &self,
        bounds: Bounds,
        order: Option<&ActiveOverride>,
        pause: Option<&ActiveOverride>,
        by_demand: impl FnOnce() -> Result<(Move, Code), Hold>,
    ) -> Result<(Move, Code), Hold> {
        let lasts = |code: Code, order: &ActiveOverride| Hold {
            code,
            until: order.until.unwrap_or(Timestamp::NEVER),
        };
        if let Some((order, count)) = order.zip(order.and_then(|order| order.count)) {
            if count == self.desired {
                return Err(lasts(Code::Override, order));
            }
            return Ok((self.insist(count)?, Code::Override));
        }
        if let Some(pause) = pause {
            return Err(lasts(Code::Paused, pause));
        }

        let (by_demand, bound) = (by_demand(), bounds.clamp(self.desired));
        let Some(inwards) = Direction::between(self.desired, bound) else { return by_demand };
        match by_demand {
            // Stopping at the bound would start a cooldown against a move that is already allowed.
            Ok((next, _)) if Direction::between(bound, next.to) == Some(inwards) => by_demand,
            // In shadow mode the count never moves, and the bound must not be logged over and over.
            Err(_) if self.scaling.shadowed().is_some_and(|to| to != bound && bounds.clamp(to) == to) => {
                by_demand
            }
            _ => {
                let overridden =
                    order.and_then(|order| if inwards == Direction::Up { order.min } else { order.max });
                let code = if overridden.is_some() { Code::Override } else { Code::Bounds };
                let demand_may_go_at = by_demand.map_or_else(|hold| hold.until, |(next, _)| next.changes_at);
                let forced = if overridden.is_some() { self.insist(bound) } else { self.force(bound) };
                let forced = forced.map_err(|hold| Hold { until: hold.until.min(demand_may_go_at), ..hold });
                Ok((forced?, code))
            }
        }
    }

    fn unless_shadowed(&self, next: Move) -> Result<Move, Hold> {
        if self.scaling.shadowed() == Some(next.to) {
            Err(Hold { code: Code::Shadow, until: next.changes_at })
        } else {
            Ok(next)
        }
    }

    /// Logs a command and the cooldowns that it starts.
    pub(crate) fn command(
        &self,
        target: &Name,
        next: Move,
        remove: Vec<Text>,
        reason: Reason,
        inputs: Inputs,
        out: &mut Vec<Decision>,
    ) {
        let direction = if next.to > self.desired { Direction::Up } else { Direction::Down };
        let generation = self.now.millis().unsigned_abs().max(self.scaling.generation() + 1);
        let command = Command {
            id: Command::id_for(target, generation),
            target: target.clone(),
            generation,
            direction,
            from: self.desired,
            to: next.to,
            remove,
            reason,
            time: self.now,
            expires: (direction == Direction::Down).then(|| self.now + Command::DOWN_EXPIRY),
        };
        out.push(Decision::Commanded(
            Commanded { command, shadow: self.pacing.mode == Mode::Shadow, inputs }.into(),
        ));
        // A scale-out cools both directions, and a scale-in only its own.
        for cooled in [Direction::Up, Direction::Down].into_iter().filter(|cooled| *cooled >= direction) {
            let least = if next.stepped && cooled == direction { BETWEEN_STEPS } else { Span::ZERO };
            let ends_at = self.now + self.pace(cooled).cooldown.max(least);
            if ends_at > self.now {
                out.push(Decision::CooldownStarted(Cooldown {
                    direction: cooled,
                    generation,
                    started_at: self.now,
                    ends_at,
                }));
            }
        }
    }

    /// Words for a hold that this gate gave on the way to `wanted`. `None` for any other hold.
    pub(crate) fn describe(&self, hold: Hold, wanted: u32) -> Option<String> {
        let (until, desired) = (hold.until.whole_seconds(), self.desired);
        let (direction, side, verb) = if wanted > desired {
            (Direction::Up, "above", "scale-out")
        } else {
            (Direction::Down, "below", "scale-in")
        };
        let obstacle = || {
            self.scaling.platform.obstacle().and_then(|it| it.cause.as_deref()).unwrap_or("no cause given")
        };
        Some(match hold.code {
            Code::Debounce => {
                let (debounce, cool_at) = (self.pace(direction).debounce, self.cooldown_ends(direction));
                let then = match cool_at.whole_seconds() {
                    cool_at if cool_at > until => {
                        format!(", and then for the {verb} cooldown until {cool_at}")
                    }
                    _ => String::new(),
                };
                format!(
                    "wants {wanted}, and waits until {until}, when it will have wanted {side} {desired} for {debounce}{then}"
                )
            }
            Code::Cooldown => format!("wants {wanted}, but the {verb} cooldown runs until {until}"),
            Code::Missing => format!("the workload does not exist ({})", obstacle()),
            Code::Blocked => {
                format!("wants {wanted}, but the platform blocks {verb} for now ({})", obstacle())
            }
            Code::Disconnected => {
                let since = self.scaling.platform.reported_at().whole_seconds();
                format!(
                    "the platform has not reported since {since}, so the count of {desired} may be out of date"
                )
            }
            Code::UpOnly => format!("wants {wanted}, but the mode is up_only"),
            Code::Shadow => {
                format!(
                    "would scale to {}, but the mode is shadow",
                    self.scaling.shadowed().unwrap_or(wanted)
                )
            }
            Code::Backoff => {
                let error = self.scaling.sent().iter().rev().find_map(|sent| sent.error.as_deref());
                let error = error.unwrap_or("no cause given");
                format!("wants {wanted}, but the last {verb} failed ({error}); the retry is at {until}")
            }
            _ => return None,
        })
    }
}

/// Words for a `bounds` or `override` command, or for a count that an override holds.
pub(crate) fn describe_forced(
    desired: u32,
    bounds: Bounds,
    order: Option<&ActiveOverride>,
    code: Code,
) -> String {
    let breach = match order.and_then(|order| order.count) {
        Some(count) => format!("the count is {count}"),
        None if desired < bounds.min => format!("{desired} is below the minimum of {}", bounds.min),
        None => format!("{desired} is above the maximum of {}", bounds.max),
    };
    match order.filter(|_| code == Code::Override) {
        Some(order) => format!("{breach}, overridden {order}"),
        None => breach,
    }
}

/// The range that a count must stay in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

impl Bounds {
    /// An override's bound replaces the policy's, and pushes the other aside where they cross.
    pub fn overridden(self, order: Option<&ActiveOverride>) -> Self {
        let Some(order) = order else { return self };
        let min = order.count.or(order.min).unwrap_or(self.min.min(order.max.unwrap_or(u32::MAX)));
        Self { min, max: order.count.or(order.max).unwrap_or(self.max.max(min)) }
    }

    pub fn clamp(self, count: u32) -> u32 {
        count.clamp(self.min, self.max)
    }
}
