//! Keeps a flood of bad messages from filling the disk. Within an allowance, each is logged
//! whole. Beyond it, payloads are cut short, and then rejections are only counted.

use bytes::Bytes;

use crate::core::input::Rejection;
use crate::core::time::{Span, Timestamp};

const BURST_ROWS: f64 = 10_000.0;
const ROWS_PER_SECOND: f64 = 1.0;
const BURST_BYTES: f64 = (32 << 20) as f64;
const BYTES_PER_SECOND: f64 = 256.0;
/// What is kept of a payload that is beyond the allowance.
const SHORT_PAYLOAD: usize = 256;
const SUMMARY_EVERY: Span = Span::seconds(10);

#[derive(Debug, Default)]
pub(crate) struct Throttle {
    /// What has been used of the allowances, as of `time`.
    rows: f64,
    bytes: f64,
    time: Timestamp,
    left_out: Option<LeftOut>,
}

#[derive(Debug)]
struct LeftOut {
    count: u64,
    since: Timestamp,
    last: Rejection,
}

impl Throttle {
    /// What to log of this rejection, if anything.
    pub(crate) fn admit(&mut self, rejection: Rejection, now: Timestamp) -> Option<Rejection> {
        let seconds = (now - std::mem::replace(&mut self.time, now)).secs_f64();
        self.rows = (self.rows - seconds * ROWS_PER_SECOND).max(0.0);
        self.bytes = (self.bytes - seconds * BYTES_PER_SECOND).max(0.0);
        if self.rows + 1.0 > BURST_ROWS {
            let (count, since) = self.left_out.as_ref().map_or((0, now), |out| (out.count, out.since));
            self.left_out = Some(LeftOut { count: count + 1, since, last: rejection });
            return None;
        }
        self.rows += 1.0;
        let size = rejection.message.payload.len() as f64;
        if self.bytes + size > BURST_BYTES {
            return Some(shortened(rejection));
        }
        self.bytes += size;
        Some(rejection)
    }

    pub(crate) fn summary_due(&self) -> Option<Timestamp> {
        self.left_out.as_ref().map(|out| out.since + SUMMARY_EVERY)
    }

    /// One rejection that stands for all that were left out.
    pub(crate) fn summary(&mut self) -> Option<Rejection> {
        let LeftOut { count, last, .. } = self.left_out.take()?;
        let Rejection { message, cause } = shortened(last);
        Some(Rejection::new(
            message,
            format!("the last of {count} rejections, of any subject, that were not logged: {cause}"),
        ))
    }
}

fn shortened(mut rejection: Rejection) -> Rejection {
    let size = rejection.message.payload.len();
    if size > SHORT_PAYLOAD {
        rejection.message.payload = Bytes::copy_from_slice(&rejection.message.payload[..SHORT_PAYLOAD]);
        rejection.cause += &format!(" (the first {SHORT_PAYLOAD} of its {size} bytes are kept)");
    }
    rejection
}
