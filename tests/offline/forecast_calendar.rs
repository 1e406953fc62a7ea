//! A forecast on timers, days and clocks, and what it does with loads that it should not learn.

use std::f64::consts::TAU;

use evenkeel::core::forecast::Forecaster;
use evenkeel::core::time::{Span, Timestamp};

use crate::forecast::{follow, forecaster, noisy};
use crate::histories::at;

/// Samples are this many seconds apart, and a task serves one sample after it is ordered.
const STEP: i64 = 600;
const DAY: u32 = 144;

/// The count after each load. `between` is called before each, with its index.
fn counts(
    mut forecaster: Forecaster,
    start: Timestamp,
    loads: &[f64],
    mut between: impl FnMut(&mut Forecaster, u32),
) -> Vec<u32> {
    let mut count = 1;
    let after = |(load, n): (&f64, u32)| {
        between(&mut forecaster, n);
        forecaster.observe(start + Span::seconds(i64::from(n) * STEP), *load);
        count = forecaster.outlook().unwrap().count(count, 1.0);
        count
    };
    loads.iter().zip(0..).map(after).collect()
}

fn plain(loads: &[f64]) -> Vec<u32> {
    counts(forecaster(STEP, 0.01), at(0), loads, |_, _| {})
}

/// The tasks that serve at sample `n`.
fn serving(counts: &[u32], n: u32) -> u32 {
    counts[n as usize - 1].min(counts[n as usize - 2])
}

fn highest_from(counts: &[u32], n: u32) -> u32 {
    counts[n as usize..].iter().copied().max().unwrap()
}

#[test]
fn wild_samples_have_no_echo() {
    for (factor, wild) in [
        (1000.0, &[150][..]),
        (10.0, &[150]),
        (1e9, &[150, 151, 152]),
        (1000.0, &[0]),
        (1000.0, &[60, 95, 150]),
    ] {
        let counts =
            plain(&noisy(2 * DAY + 20, 0.02, |n| if wild.contains(&n) { 10.3 * factor } else { 10.3 }));
        assert!(
            highest_from(&counts, wild[wild.len() - 1].max(8) + 2) <= 12,
            "{factor} at {wild:?}: {counts:?}"
        );
    }
}

#[test]
fn a_regular_daily_burst_is_met_in_full_from_the_fourth_day() {
    for base in [1.0, 10.0, 30.0] {
        let counts = plain(&noisy(5 * DAY, 0.0, |n| if (54..57).contains(&(n % DAY)) { 40.0 } else { base }));
        for n in (3..5).flat_map(|day| day * DAY + 54..day * DAY + 57) {
            assert!((40..=46).contains(&serving(&counts, n)), "{} at {n} over {base}", serving(&counts, n));
        }
        assert!(f64::from(counts[4 * DAY as usize + 40]) <= base + 4.0, "{counts:?}");
    }
}

#[test]
fn coarse_history_from_before_the_first_sample_keeps_its_bursts_on_time() {
    let (mut forecaster, mut count) = (forecaster(120, 0.01), 6);
    // Every 5 minutes for three days, with a burst 40 minutes after this time of day.
    let load = |n: u32| Some(if (8..12).contains(&(n % 288)) { 15.0 } else { 5.0 });
    let loads: Vec<_> = (0..=3 * 288).map(load).collect();
    forecaster.backfill(at(0) - Span::hours(72), Span::minutes(5), &loads, at(1));
    for minute in 1..40 {
        forecaster.observe(at(minute * 60), 5.0);
        count = forecaster.outlook().unwrap().count(count, 1.0);
    }
    assert!(count >= 15, "{count} as the burst begins");
}

#[test]
fn a_burst_that_has_stopped_is_not_ordered_for_long() {
    let counts = plain(&noisy(6 * DAY, 0.02, |n| if n % DAY == 54 && n < 3 * DAY { 39.0 } else { 10.3 }));
    assert!(serving(&counts, 3 * DAY + 54) >= 39);
    assert!(serving(&counts, 5 * DAY + 54) < 39, "{counts:?}");
}

#[test]
fn a_burst_at_a_local_time_is_met_across_a_clock_change() {
    // Berlin's clocks change early on the fifth day. 09:00 there is 08:00 UTC in winter.
    for (start, hours) in [("2027-03-24T00:00:00Z", [8, 7]), ("2027-10-27T00:00:00Z", [7, 8])] {
        let burst = |day: u32| day * DAY + 6 * hours[usize::from(day >= 4)];
        let loads =
            noisy(
                7 * DAY,
                0.0,
                |n| if (0..3).contains(&n.wrapping_sub(burst(n / DAY))) { 40.0 } else { 10.0 },
            );
        let mut local = forecaster(STEP, 0.01);
        local.set_timezone(Some(chrono_tz::Europe::Berlin));
        let counts = counts(local, start.parse().unwrap(), &loads, |_, _| {});
        for day in 3..7 {
            assert!(
                serving(&counts, burst(day)) >= 40,
                "{} on day {day} from {start}",
                serving(&counts, burst(day))
            );
            assert!(serving(&counts, burst(day) - 6) <= 14, "an hour early on day {day} from {start}");
        }
    }
}

#[test]
fn a_period_is_forgotten_whether_it_is_named_before_or_after() {
    let tests = [DAY + 30..DAY + 42, 2 * DAY + 30..2 * DAY + 42];
    let loads =
        noisy(4 * DAY, 0.02, |n| if tests.iter().any(|test| test.contains(&n)) { 60.0 } else { 10.3 });
    assert!(highest_from(&plain(&loads), 3 * DAY) >= 55, "two load tests look like a daily burst");
    for told_at in [0, 2 * DAY + 35, 2 * DAY + 60] {
        let counts = counts(forecaster(STEP, 0.01), at(0), &loads, |forecaster, n| {
            for test in tests.iter().filter(|_| n == told_at) {
                forecaster.forget(at(i64::from(test.start) * STEP)..at(i64::from(test.end) * STEP));
            }
        });
        assert!(counts[2 * DAY as usize + 38] >= 59, "the load itself is covered");
        assert!(highest_from(&counts, 2 * DAY + 61) <= 13, "told at {told_at}: {counts:?}");
    }
}

#[test]
fn changes_on_a_fast_timer_are_weighed_as_a_cost() {
    let wave =
        |period: u32| noisy(500, 0.05, move |n| 50.0 + 30.0 * (f64::from(n) / f64::from(period) * TAU).sin());
    let bursts = |period: u32| noisy(500, 0.1, move |n| if n % period < 2 { 40.0 } else { 10.0 });
    for (loads, most_cost) in
        [(wave(5), 1.85), (wave(12), 1.85), (wave(25), 1.6), (bursts(5), 2.2), (bursts(20), 1.7)]
    {
        let outcome = follow(&loads, 60, 0.01);
        assert!(outcome.changes < 0.3 && outcome.over < 0.02 && outcome.cost < most_cost, "{outcome:?}");
    }
}
