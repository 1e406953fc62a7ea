//! Rejected messages, newest first.

use std::fmt::Write;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::decisions::WITHIN;
use super::{DecisionFilter, View};
use crate::core::time::{Span, Timestamp};

/// Enough of a rejected payload to recognise it by.
const SHOWN_BYTES: usize = 200;
/// A character that begins within [`SHOWN_BYTES`] ends within this.
const READ_BYTES: usize = SHOWN_BYTES + 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RejectionRow {
    pub position: i64,
    pub time: Timestamp,
    pub subject: String,
    pub cause: String,
    /// Its start, with escapes for what is not text, and a mark where it is cut.
    pub payload: String,
    /// The size of the payload that is logged.
    pub bytes: usize,
}

impl View {
    /// A rejection has no target, so `filter.targets` is looked for in its subject.
    pub(crate) async fn rejections(&mut self, filter: &DecisionFilter) -> Result<Vec<RejectionRow>> {
        let sql = format!(
            "SELECT position, time, subject, cause, coalesce(length(payload), 0) AS bytes,
                    encode(substring(coalesce(payload, '') FOR {READ_BYTES}), 'hex') AS payload
             FROM evenkeel.rejections
             WHERE {WITHIN} AND (cardinality($7) = 0 OR split_part(subject, '.', 2) = ANY ($7))
             ORDER BY position DESC LIMIT $6"
        );
        let mut rows: Vec<RejectionRow> = self.within(sql, filter).rows().await?;
        for row in &mut rows {
            row.payload = excerpt(&data_encoding::HEXLOWER.decode(row.payload.as_bytes())?, row.bytes);
        }
        Ok(rows)
    }

    /// [`Self::rejections`], and the position of the next older one.
    pub(crate) async fn page_of_rejections(
        &mut self,
        filter: &DecisionFilter,
    ) -> Result<(Vec<RejectionRow>, Option<i64>)> {
        let mut rows = self.rejections(&DecisionFilter { limit: filter.limit + 1, ..filter.clone() }).await?;
        let older = rows.get(filter.limit as usize).map(|row| row.position);
        rows.truncate(filter.limit as usize);
        Ok((rows, older))
    }

    /// The newest rejections of the last hour.
    pub(crate) async fn recent_rejections(&mut self, limit: u32) -> Result<Vec<RejectionRow>> {
        let mut newest = self.rejections(&DecisionFilter { limit, ..DecisionFilter::default() }).await?;
        newest.retain(|rejection| rejection.time + Span::hours(1) > self.now);
        Ok(newest)
    }
}

/// The `start` of a payload of `size` bytes, as text.
fn excerpt(start: &[u8], size: usize) -> String {
    let (mut text, mut shown) = (String::new(), 0);
    let characters = start
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars().map(Ok).chain(chunk.invalid().iter().copied().map(Err)));
    for character in characters {
        if shown >= SHOWN_BYTES {
            break;
        }
        shown += character.map_or(1, char::len_utf8);
        // Writing to a string cannot fail.
        let _ = match character {
            Ok(control) if control.is_control() => write!(text, "{}", control.escape_default()),
            Ok(plain) => text.write_char(plain),
            Err(byte) => write!(text, "\\x{byte:02x}"),
        };
    }
    if shown < size { format!("{text}… (cut: {size} bytes in all)") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_only_other_bytes_are_escaped() {
        let payload = ["café \\".as_bytes(), b"\0\xe9\n"].concat();
        assert_eq!(excerpt(&payload, payload.len()), r"café \\u{0}\xe9\n");
    }

    #[test]
    fn a_cut_is_marked_and_splits_no_character() {
        for padding in 0..4 {
            let payload = "a".repeat(padding) + "🙂".repeat(100).as_str();
            let text = excerpt(&payload.as_bytes()[..READ_BYTES], payload.len());
            assert!(text.ends_with(&format!("🙂… (cut: {} bytes in all)", payload.len())), "{text}");
        }
        assert_eq!(excerpt(&[b'a'; SHOWN_BYTES], SHOWN_BYTES).len(), SHOWN_BYTES);
    }
}
