//! The writer's clock. It never goes back, and it does not follow a jump without a second opinion.

use std::time::Instant;

use anyhow::ensure;

use crate::core::time::{Span, Timestamp};

/// A step forward beyond this is a jump, and not a correction.
const LONGEST_STEP: Span = Span::seconds(30);
/// How far this machine may be ahead of Postgres when it takes over. The log's clock never goes
/// back, so one batch logged in a false future would stay there.
const LONGEST_LEAD: Span = Span::minutes(5);

pub(crate) fn wall() -> Timestamp {
    chrono::Utc::now().into()
}

/// Whether this machine's clock is fit to write the log.
pub(crate) fn check_against(postgres: Timestamp, wall: Timestamp) -> anyhow::Result<()> {
    let lead = (wall - postgres).whole_seconds();
    ensure!(lead <= LONGEST_LEAD, "this machine's clock is {lead} ahead of Postgres's: set them right");
    Ok(())
}

#[derive(Debug)]
pub(crate) struct Clock {
    last: Timestamp,
    read_at: Instant,
}

impl Clock {
    /// A clock for a log that has reached `logged`.
    pub(crate) fn after(logged: Timestamp) -> Self {
        Self { last: logged.max(wall()), read_at: Instant::now() }
    }

    /// Later than the last reading. An error ends the term, and the next checks against Postgres.
    pub(crate) fn now(&mut self) -> anyhow::Result<Timestamp> {
        let at = Instant::now();
        self.last = next(self.last, (at - self.read_at).into(), wall())?;
        self.read_at = at;
        Ok(self.last)
    }
}

/// While the wall clock is behind, time passes at half speed: cooldowns still end, though never
/// early, and the two meet again.
fn next(last: Timestamp, elapsed: Span, wall: Timestamp) -> anyhow::Result<Timestamp> {
    let step = wall - (last + elapsed);
    ensure!(step <= LONGEST_STEP, "the clock jumped {} ahead", step.whole_seconds());
    Ok(wall.max(last + Span::from_micros((elapsed.micros() / 2).max(1))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::EPOCH + Span::seconds(seconds)
    }

    #[test]
    fn after_a_jump_back_it_runs_at_half_speed_until_the_wall_clock_catches_up() {
        let mut now = at(1000);
        let readings = (1..=30).map(|tick| {
            now = next(now, Span::seconds(10), at(900 + 10 * tick)).unwrap();
            now.secs()
        });
        let readings: Vec<i64> = readings.collect();
        assert_eq!(readings[..3], [1005, 1010, 1015]);
        assert_eq!(readings[19..22], [1100, 1110, 1120]);
    }

    #[test]
    fn a_jump_ahead_is_followed_only_if_postgres_agrees() {
        assert_eq!(next(at(1000), Span::seconds(1), at(1003)).unwrap(), at(1003));
        assert!(next(at(1000), Span::seconds(1), at(5000)).is_err());
        assert!(check_against(at(1001), at(5000)).is_err());
        assert!(check_against(at(4999), at(5000)).is_ok());
    }

    #[test]
    fn two_readings_are_never_equal() {
        assert!(next(at(1000), Span::ZERO, at(1000)).unwrap() > at(1000));
    }
}
