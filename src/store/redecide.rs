//! Deciding again over a log, and noting where the result is not what was logged. No I/O.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Entry, Position, Snapshot};
use crate::core::Engine;
use crate::core::name::Name;
use crate::core::record::{ClusterEvent, Decision, Record};
use crate::core::state::State;
use crate::core::time::Timestamp;
use crate::plugins;

/// The version of the rules that this program decides by. Each term's `started` row holds it. Raise
/// it in any release that can decide otherwise on the same log.
pub const RULES: u32 = 2;

/// After this many, the rest of the log is not decided again.
pub(crate) const MOST_DIFFERENCES: usize = 100;

/// Something stored that is not what the log's inputs lead to.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// `events`, or a projection.
    pub relation: &'static str,
    pub position: Option<Position>,
    pub target: Option<String>,
    /// `null` where there is nothing.
    pub stored: Value,
    pub expected: Value,
}

impl Difference {
    /// For a log that should have reached `position`, and whose last row was at `last`.
    pub(super) fn of_missing_rows(last: Position, position: Position) -> Option<Self> {
        (position > last).then(|| Self {
            relation: "events",
            position: Some(last + 1),
            target: None,
            stored: Value::Null,
            expected: json!(format!("the row after position {last}")),
        })
    }
}

type Decided = (Name, Timestamp, Decision);

#[derive(Debug)]
pub struct Redecider {
    engine: Engine,
    position: Position,
    /// The decisions since the last comparison: in the log, and made again.
    logged: Vec<(Position, Decided)>,
    remade: Vec<Record>,
    /// The decisions at hand are those of a plan that started before this engine did.
    takes_on_trust: bool,
    pub decisions: u64,
    pub differences: Vec<Difference>,
}

impl Redecider {
    pub fn new(Snapshot { position, state }: Snapshot) -> Self {
        let (logged, remade, takes_on_trust, decisions, differences) = Default::default();
        Self {
            engine: plugins::engine_from(state),
            position,
            logged,
            remade,
            takes_on_trust,
            decisions,
            differences,
        }
    }

    /// Takes the next entry. `folded` is the log up to and with it. After a difference it goes on
    /// from there, so that one wrong decision does not make all the later ones differ too.
    pub fn check(&mut self, Entry { position, record }: Entry, folded: &State) {
        if self.differences.len() >= MOST_DIFFERENCES {
            return;
        }
        let shares_row = matches!(record, Record::Cluster { event: ClusterEvent::Decided, .. })
            && position == self.position;
        if !shares_row {
            self.reach(position - 1);
        }
        self.position = position;
        match record {
            Record::Rejected(_) => {}
            Record::Decision { .. } if self.takes_on_trust => self.engine.apply(&record),
            Record::Decision { time, target, decision } => {
                self.logged.push((position, (target, time, decision)))
            }
            // What the core notes on taking in an input is logged before that input.
            Record::Input(accepted) => {
                self.takes_on_trust = false;
                self.engine.ingest_parsed(Ok(accepted), &mut self.remade);
                if !matches!(self.remade.last(), Some(Record::Input(_))) {
                    self.differ(position, None, json!("an input"), json!("a repeat, or past a limit"));
                    self.engine = plugins::engine_from(folded.clone());
                }
                self.compare(folded);
            }
            Record::Cluster { time, event } => {
                self.compare(folded);
                self.takes_on_trust = matches!(
                    &event,
                    ClusterEvent::PlanEnded { pool, failure: None, .. } if !self.engine.is_planning(pool)
                );
                match event {
                    ClusterEvent::Decided => self.engine.decide(time, &mut self.remade),
                    event => self.engine.mark(event, time, &mut self.remade),
                }
            }
        }
    }

    /// The log ends at `position`.
    pub fn finish(&mut self, position: Position, folded: &State) {
        if self.differences.len() < MOST_DIFFERENCES {
            self.reach(position);
            self.compare(folded);
        }
    }

    fn reach(&mut self, position: Position) {
        if position < self.position {
            self.differ(self.position, None, json!("two rows"), json!("one row"));
        }
        self.differences.extend(Difference::of_missing_rows(self.position, position));
    }

    fn compare(&mut self, folded: &State) {
        let remade = self.remade.drain(..).filter_map(|record| match record {
            Record::Decision { time, target, decision } => Some((target, time, decision)),
            _ => None,
        });
        let mut remade: Vec<Decided> = remade.collect();
        let mut logged = std::mem::take(&mut self.logged);
        self.decisions += logged.len() as u64;
        if logged.iter().map(|(_, decided)| decided).eq(&remade) {
            return;
        }
        // The order among targets depends on when the writer started, and means nothing.
        logged.sort_by(|a, b| a.1.0.cmp(&b.1.0));
        remade.sort_by(|a, b| a.0.cmp(&b.0));
        let before = self.differences.len();
        let (mut logged, mut remade) = (logged.iter().peekable(), remade.iter().peekable());
        let shown = |decided: Option<&Decided>| {
            decided.map_or(Value::Null, |(_, time, decision)| json!({ "time": time, "decision": decision }))
        };
        while let Some(target) =
            [logged.peek().map(|(_, decided)| &decided.0), remade.peek().map(|decided| &decided.0)]
                .into_iter()
                .flatten()
                .min()
        {
            let stored = logged.next_if(|(_, decided)| decided.0 == *target);
            let expected = remade.next_if(|decided| decided.0 == *target);
            let (position, stored) =
                stored.map_or((self.position, None), |(at, decided)| (*at, Some(decided)));
            if stored != expected {
                self.differ(position, Some(target), shown(stored), shown(expected));
            }
        }
        if self.differences.len() > before {
            self.engine = plugins::engine_from(folded.clone());
        }
    }

    fn differ(&mut self, position: Position, target: Option<&Name>, stored: Value, expected: Value) {
        if self.differences.len() < MOST_DIFFERENCES {
            let target = target.map(Name::to_string);
            self.differences.push(Difference {
                relation: "events",
                position: Some(position),
                target,
                stored,
                expected,
            });
        }
    }
}
