//! `verify` and `rebuild`: both fold the whole log, and trust no snapshot but the one that stands
//! in for dropped samples.

use serde::Serialize;
use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use super::projections::{Projections, Projector, Table};
use super::redecide::{Difference, MOST_DIFFERENCES, RULES, Redecider};
use super::rows::storable;
use super::snapshots::LostSnapshot;
use super::{Entry, Position, Reader, Selection, Snapshot, Store};
use crate::core::record::Record;
use crate::core::state::{Changes, Effects, State};

/// NULL in the rows that the first version wrote.
const LATER_COLUMN: &str = "reports_tasks";

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub events: Position,
    /// Decisions up to here were not checked, since their samples are gone.
    pub horizon: Position,
    /// Those that were made again.
    pub decisions: u64,
    /// The parts of the log that were only folded, since another version's rules decided them.
    pub other_rules: Vec<OtherRules>,
    pub projected_rows: usize,
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub struct OtherRules {
    pub rules: u32,
    pub from: Position,
    pub through: Position,
    pub decisions: u64,
}

/// Terms that follow one another and decided by the same rules.
struct Era {
    rules: u32,
    through: Position,
}

#[derive(Debug, Serialize)]
pub struct Rebuilt {
    pub events: Position,
    pub projected_rows: usize,
}

/// The state and the projections of a log up to a position.
struct Fold {
    snapshot: Snapshot,
    effects: Effects,
    projector: Projector,
}

impl Fold {
    /// Without the snapshot at the horizon, it goes on from what the other events give.
    async fn to_horizon(reader: &mut Reader, base: Option<Snapshot>) -> anyhow::Result<Self> {
        let effects = Effects { changes: Some(Changes::default()), ..Effects::default() };
        let mut fold = Self { snapshot: Snapshot::default(), effects, projector: Projector::default() };
        let horizon = reader.head.horizon;
        fold.advance(reader, horizon, |_, _| ()).await?;
        if let Some(base) = base {
            fold.snapshot = base;
        }
        Ok(fold)
    }

    /// A new version went on from the old one's state, and its own fold of the old log may differ.
    async fn enter_era(&mut self, reader: &mut Reader) -> anyhow::Result<()> {
        let position = self.snapshot.position;
        if let Some(base) = reader.last_base(position - 1, position).await? {
            self.snapshot = base;
        }
        Ok(())
    }

    async fn advance(
        &mut self,
        reader: &mut Reader,
        position: Position,
        mut each: impl FnMut(Entry, &State),
    ) -> anyhow::Result<()> {
        let selection = Selection { through: Some(position), ..Selection::after(self.snapshot.position) };
        self.snapshot.position = position;
        let scan = reader.scan(&selection, |entry| {
            self.snapshot.state.apply(&entry.record, &mut self.effects);
            self.effects.touched.clear();
            self.projector.note(&entry.record);
            each(entry, &self.snapshot.state);
            Ok(())
        });
        scan.await
    }

    fn projections(&mut self) -> Projections {
        self.projector.take(self.effects.changes.take().unwrap_or_default(), &self.snapshot.state)
    }
}

impl Store {
    /// Decides again, and compares. It writes nothing, and the writer may go on meanwhile.
    pub async fn verify(&self) -> anyhow::Result<Verdict> {
        let mut reader = self.reader().await?;
        let (events, horizon) = (reader.head.position, reader.head.horizon);
        let base = reader.horizon_snapshot().await?;
        let mut fold = Fold::to_horizon(&mut reader, Some(base)).await?;
        let (mut decisions, mut differences, mut other_rules) = (0, Vec::new(), Vec::new());
        for Era { rules, through } in reader.eras().await? {
            fold.enter_era(&mut reader).await?;
            if rules == RULES {
                let mut redecider = Redecider::new(fold.snapshot.clone());
                fold.advance(&mut reader, through, |entry, state| redecider.check(entry, state)).await?;
                redecider.finish(through, &fold.snapshot.state);
                decisions += redecider.decisions;
                differences.append(&mut redecider.differences);
            } else {
                let mut part = OtherRules { rules, from: fold.snapshot.position + 1, through, decisions: 0 };
                let mut last = fold.snapshot.position;
                let folded = fold.advance(&mut reader, through, |entry, _| {
                    part.decisions += u64::from(matches!(entry.record, Record::Decision { .. }));
                    differences.extend(Difference::of_missing_rows(last, entry.position - 1));
                    differences.truncate(MOST_DIFFERENCES);
                    last = entry.position;
                });
                folded.await?;
                differences.extend(Difference::of_missing_rows(last, through));
                other_rules.push(part);
            }
        }

        let (projections, mut projected_rows) = (fold.projections(), 0);
        for table in projections.tables() {
            projected_rows += table.rows;
            differences.extend(reader.compare(table).await?);
        }
        reader.close().await?;
        Ok(Verdict { events, horizon, decisions, other_rules, projected_rows, differences })
    }

    /// Remakes the projections and the snapshot. The writer waits only while they are written.
    /// With `accepts_loss`, a [`LostSnapshot`] is made again from what the log still holds.
    pub async fn rebuild(&self, accepts_loss: bool) -> anyhow::Result<Rebuilt> {
        let cluster = self.cluster.as_str();
        let mut reader = self.reader().await?;
        let base = match reader.horizon_snapshot().await {
            Err(error) if accepts_loss && error.is::<LostSnapshot>() => None,
            base => Some(base?),
        };
        let is_lost = base.is_none();
        let mut fold = Fold::to_horizon(&mut reader, base).await?;
        let new_base = is_lost.then(|| fold.snapshot.encode()).transpose()?;
        let (earlier, position) = (reader.head.clone(), reader.head.position);
        for era in reader.eras().await? {
            fold.enter_era(&mut reader).await?;
            fold.advance(&mut reader, era.through, |_, _| ()).await?;
        }
        reader.pause().await?;
        let snapshot = fold.snapshot.encode()?;

        let mut transaction = self.begin_write().await?;
        let lock = sqlx::query("SELECT FROM evenkeel.clusters WHERE cluster = $1 FOR UPDATE");
        lock.bind(cluster).execute(&mut *transaction).await?;
        reader.resume().await?;
        let (events, horizon) = (reader.head.position, reader.head.horizon);
        anyhow::ensure!(horizon == earlier.horizon, "samples were dropped meanwhile: run it again");
        fold.advance(&mut reader, events, |_, _| ()).await?;
        reader.close().await?;

        let (projections, mut projected_rows) = (fold.projections(), 0);
        for Table { name, rows, chunks, .. } in projections.tables() {
            projected_rows += rows;
            let clear = sqlx::query(AssertSqlSafe(format!("DELETE FROM evenkeel.{name} WHERE cluster = $1")));
            clear.bind(cluster).execute(&mut *transaction).await?;
            for chunk in chunks {
                let project =
                    sqlx::query("SELECT evenkeel.project($1, jsonb_build_object($2::text, $3::jsonb))");
                project.bind(cluster).bind(name).bind(storable(chunk?)).execute(&mut *transaction).await?;
            }
        }
        let clear = sqlx::query(
            "DELETE FROM evenkeel.snapshots WHERE cluster = $1 AND position <> $2 AND NOT is_base",
        );
        clear.bind(cluster).bind(horizon).execute(&mut *transaction).await?;
        self.forget_shadow_points(&mut transaction).await?;
        if let Some(new_base) = new_base {
            self.insert_snapshot(&mut transaction, horizon, &new_base).await?;
        }
        if position > horizon {
            self.insert_snapshot(&mut transaction, position, &snapshot).await?;
        }
        transaction.commit().await?;
        Ok(Rebuilt { events, projected_rows })
    }
}

impl Reader {
    /// Whether the last term decided by other rules than the next will.
    pub(crate) async fn rules_change(&mut self) -> anyhow::Result<bool> {
        Ok(self.eras().await?.last().is_some_and(|era| era.rules != RULES))
    }

    /// The log after the horizon, in order. The first version wrote no number.
    async fn eras(&mut self) -> sqlx::Result<Vec<Era>> {
        let starts = "SELECT position, coalesce((data ->> 'rules')::integer, 1) FROM evenkeel.records
            WHERE cluster = $1 AND kind = 'started' ORDER BY position";
        let starts = sqlx::query_as(starts).bind(self.store.cluster.as_str());
        let mut starts: Vec<(Position, i32)> = starts.fetch_all(&mut self.connection).await?;
        starts.dedup_by_key(|(_, rules)| *rules);
        let ends = starts.iter().skip(1).map(|(next, _)| next - 1).chain([self.head.position]);
        let mut eras: Vec<Era> = starts
            .iter()
            .zip(ends)
            .map(|((_, rules), through)| Era { rules: rules.unsigned_abs(), through })
            .collect();
        if eras.is_empty() {
            eras.push(Era { rules: RULES, through: self.head.position });
        }
        eras.retain(|era| era.through > self.head.horizon);
        Ok(eras)
    }

    async fn compare(
        &mut self,
        Table { name, key, rows, chunks }: Table<'_>,
    ) -> anyhow::Result<Vec<Difference>> {
        let cluster = self.store.cluster.as_str();
        let same_key: Vec<String> = key.iter().map(|column| format!("s.{column} = e.{column}")).collect();
        let differing = format!(
            "SELECT stored, expected FROM (
                SELECT (SELECT to_jsonb(s) - 'cluster' FROM evenkeel.{name} s WHERE s.cluster = $1 AND {}) AS stored,
                       to_jsonb(e) - 'cluster' AS expected
                FROM jsonb_populate_recordset(NULL::evenkeel.{name}, $2::jsonb) e OFFSET 0) both_sides
            WHERE stored IS DISTINCT FROM CASE WHEN stored -> '{LATER_COLUMN}' = 'null'
                THEN jsonb_set(expected, '{{{LATER_COLUMN}}}', 'null') ELSE expected END",
            same_key.join(" AND ")
        );
        let (mut differences, mut missing) = (Vec::new(), 0);
        for chunk in chunks {
            let query = sqlx::query_as(AssertSqlSafe(&*differing)).bind(cluster).bind(storable(chunk?));
            let found: Vec<(Option<Value>, Value)> = query.fetch_all(&mut self.connection).await?;
            missing += found.iter().filter(|(stored, _)| stored.is_none()).count();
            differences.extend(found.into_iter().map(|(stored, expected)| Difference {
                relation: name,
                position: None,
                target: expected[key[0]].as_str().map(str::to_owned),
                stored: stored.unwrap_or_default(),
                expected,
            }));
            differences.truncate(MOST_DIFFERENCES);
        }
        let count = AssertSqlSafe(format!("SELECT count(*) FROM evenkeel.{name} WHERE cluster = $1"));
        let stored: i64 = sqlx::query_scalar(count).bind(cluster).fetch_one(&mut self.connection).await?;
        if stored as usize + missing > rows {
            let (stored, expected) = (json!({ "rows": stored }), json!({ "rows": rows - missing }));
            differences.push(Difference { relation: name, position: None, target: None, stored, expected });
        }
        Ok(differences)
    }
}
