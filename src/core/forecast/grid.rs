//! The levels at which exceedance is estimated: dense near the expected one, and sparse up to a
//! little past the record.

/// The grid starts this many typical errors under the expected level.
const ERRORS_BELOW: f32 = 2.0;
/// Its dense part ends this many above.
const ERRORS_DENSE: f32 = 4.0;
/// It reaches this many above, or [`PAST_RECORD`] times the record if that is higher.
const ERRORS_ABOVE: f32 = 12.0;
const PAST_RECORD: f32 = 1.15;
/// However wild the errors, it ends at this multiple of all that was seen or is expected.
const LIMIT: f32 = 1.3;

/// Maps a position from 0 to 1 onto `lowest + dense × position + sparse × position³`.
pub(super) struct LevelGrid {
    lowest: f32,
    dense: f32,
    sparse: f32,
}

impl LevelGrid {
    pub(crate) fn new(expected: f32, typical_error: f32, record: f32) -> Self {
        let lowest = (expected - ERRORS_BELOW * typical_error).max(0.0);
        let limit = LIMIT * record.max(expected);
        let highest = (expected + ERRORS_ABOVE * typical_error).max(PAST_RECORD * record).min(limit);
        let dense = (expected + ERRORS_DENSE * typical_error).min(highest) - lowest;
        Self { lowest, dense, sparse: highest - lowest - dense }
    }

    pub(crate) fn level(&self, position: f32) -> f32 {
        self.lowest + position * (self.dense + self.sparse * position * position)
    }

    /// The derivative of the load at `position`, scaled to a mean of 1 over the grid. As a sample
    /// weight, it makes the fit best where most capacity is at stake.
    pub(crate) fn weight(&self, position: f32) -> f32 {
        let slope = (self.dense + 3.0 * self.sparse * position * position) / (self.dense + self.sparse);
        2.0 * slope * self.level(position) / (self.level(0.0) + self.level(1.0))
    }
}
