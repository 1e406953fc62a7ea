//! Waiting on a condition, never for a fixed time.

use std::time::{Duration, Instant};

/// Only a failing test waits this long, so it can suit the slowest machine.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// What `look` gives, once it gives something.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Ok(Some(found)) = tokio::time::timeout_at(deadline.into(), look()).await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}
