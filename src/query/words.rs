//! Times and counts as people read them.

use itertools::Itertools;

use crate::core::state::ActiveOverride;
use crate::core::time::{Span, Timestamp};

/// A length of time in its two largest units.
pub(crate) fn rough(span: Span) -> String {
    let seconds = span.micros() / 1_000_000;
    let unit = match seconds {
        ..3600 => 1,
        3600..86_400 => 60,
        86_400..2_592_000 => 3600,
        // The library would go on to months of 30.44 days.
        _ => return format!("{}days", seconds / 86_400),
    };
    Span::seconds(seconds - seconds % unit).to_string()
}

/// "3m ago" or "in 40s".
pub(crate) fn when(time: Timestamp, now: Timestamp) -> String {
    if time <= now { format!("{} ago", rough(now - time)) } else { format!("in {}", rough(time - now)) }
}

/// [`when`], with the time itself.
pub(crate) fn moment(time: Timestamp, now: Timestamp) -> String {
    format!("{} ({})", when(time, now), time.whole_seconds())
}

/// "a, b and 3 more".
pub(super) fn some_of(items: &[impl std::fmt::Display], most: usize) -> String {
    let named = items.iter().take(most).join(", ");
    if items.len() > most { format!("{named} and {} more", items.len() - most) } else { named }
}

/// A count that may not be known.
pub(crate) fn count(count: Option<u32>) -> String {
    count.map_or("-".into(), |count| count.to_string())
}

/// "min 20, set by ana until … (launch)".
pub(crate) fn describe(order: &ActiveOverride) -> String {
    let bounds = [("count", order.count), ("min", order.min), ("max", order.max)];
    let bounds = bounds.into_iter().filter_map(|(name, count)| Some(format!("{name} {}", count?))).join(", ");
    match (bounds.is_empty(), order.pause) {
        (true, _) => format!("paused {order}"),
        (false, true) => format!("{bounds}, and paused {order}"),
        (false, false) => format!("{bounds}, set {order}"),
    }
}
