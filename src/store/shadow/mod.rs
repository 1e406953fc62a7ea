//! The counts of shadowed targets over time. They are worked out from the log and kept, so that a
//! report on weeks reads only the log's last minute. What is kept is a cache: without it, the same
//! answer takes longer.

#[cfg(test)]
mod tests;
mod tracker;

use std::collections::HashSet;

use anyhow::Result;
use itertools::Itertools;
use sqlx::types::Json;
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

pub(crate) use self::tracker::{BothCounts, Point};
use self::tracker::{Event, KINDS, Tracker, Trackers, What};
use super::{Position, Reader, Selection, Store};
use crate::core::name::Name;
use crate::core::record::Code;
use crate::core::time::{Span, Timestamp};

/// The positions that are read at once, which bounds the memory for their events.
const STRETCH: Position = 1_000_000;
const DAY: Span = Span::hours(24);

/// A shadowed target's points, from the last that is no later than the time that was asked for.
pub(crate) struct ShadowHistory {
    pub target: Name,
    /// Unpacked only when they are wanted, since a fleet's would take much memory.
    packed: Vec<u8>,
    recent: Vec<Point>,
}

/// A point as it is stored, in MessagePack, one after another.
type Packed = (i64, Option<(u32, u32)>, Option<Code>);

impl ShadowHistory {
    pub(crate) fn points(&self) -> Result<Vec<Point>> {
        let (mut rest, mut points) = (&self.packed[..], Vec::new());
        while !rest.is_empty() {
            let (micros, counts, obstacle): Packed = rmp_serde::from_read(&mut rest)?;
            let counts = counts.map(|(platform, evenkeel)| BothCounts { platform, evenkeel });
            points.push(Point { time: Timestamp::from_micros(micros), counts, obstacle });
        }
        points.extend(&self.recent);
        Ok(points)
    }
}

fn pack(points: &[Point]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for Point { time, counts, obstacle } in points {
        let packed: Packed = (time.micros(), counts.map(|both| (both.platform, both.evenkeel)), *obstacle);
        rmp_serde::encode::write(&mut bytes, &packed)?;
    }
    Ok(bytes)
}

fn day_of(time: Timestamp) -> i32 {
    (time.micros() / DAY.micros()) as i32
}

impl Store {
    /// Every target that is in shadow mode now, in order of name. It writes nothing.
    pub(crate) async fn shadow_histories(&self, since: Timestamp) -> Result<Vec<ShadowHistory>> {
        let (mut reader, mut trackers) = (self.reader().await?, Trackers::default());
        reader.load_trackers(&mut trackers, "state ->> 'mode' = 'shadow'", &[], &[]).await?;
        let mut position = reader.shadow_progress().await?;
        while position < reader.head.position {
            position = reader.track(&mut trackers, position).await?;
        }
        let compared = trackers.by_name.into_iter().filter(|(_, tracker)| tracker.is_compared());
        let (names, series): (Vec<Name>, Vec<Uuid>) =
            compared.filter_map(|(name, tracker)| Some((name, tracker.series?))).sorted().unzip();
        let stored = "SELECT coalesce((
                SELECT string_agg(points, '' ORDER BY day) FROM evenkeel.shadow_points
                WHERE cluster = $1 AND series = wanted AND day >= coalesce((
                    SELECT max(day) FROM evenkeel.shadow_points WHERE cluster = $1 AND series = wanted AND day < $3), $3)), '')
            FROM unnest($2::uuid[]) WITH ORDINALITY AS asked (wanted, place) ORDER BY place";
        let stored = sqlx::query_scalar(stored).bind(self.cluster.as_str()).bind(&series).bind(day_of(since));
        let stored: Vec<Vec<u8>> = stored.fetch_all(&mut reader.connection).await?;
        reader.close().await?;
        let history = |(target, series, packed)| ShadowHistory {
            target,
            packed,
            recent: trackers.points.remove(&series).unwrap_or_default(),
        };
        Ok(itertools::izip!(names, series, stored).map(history).collect())
    }

    /// Keeps the points of one more stretch of the log. Returns whether there is another.
    pub(crate) async fn keep_shadow_points(&self) -> Result<bool> {
        let (mut reader, mut trackers, cluster) =
            (self.reader().await?, Trackers::default(), self.cluster.as_str());
        let (after, end) = (reader.shadow_progress().await?, reader.head.position);
        let through = reader.track(&mut trackers, after).await?;
        reader.close().await?;
        if through == after {
            return Ok(false);
        }

        let mut transaction = self.begin_write().await?;
        let advance = "WITH moved AS (UPDATE evenkeel.shadow_progress SET position = $3 WHERE cluster = $1 AND position = $2 RETURNING 1),
                            begun AS (INSERT INTO evenkeel.shadow_progress SELECT $1, $3 WHERE $2 = 0 ON CONFLICT DO NOTHING RETURNING 1)
                       SELECT EXISTS (SELECT FROM moved) OR EXISTS (SELECT FROM begun)";
        let advance = sqlx::query_scalar(advance).bind(cluster).bind(after).bind(through);
        let is_ours: bool = advance.fetch_one(&mut *transaction).await?;
        // Otherwise another process has done this stretch, or `rebuild` has started afresh.
        if is_ours {
            save(&mut transaction, cluster, &trackers).await?;
        }
        transaction.commit().await?;
        Ok(!is_ours || through < end)
    }

    pub(super) async fn forget_shadow_points(&self, connection: &mut PgConnection) -> Result<()> {
        for table in ["shadow_progress", "shadow_trackers", "shadow_points"] {
            let clear =
                sqlx::query(AssertSqlSafe(format!("DELETE FROM evenkeel.{table} WHERE cluster = $1")));
            clear.bind(self.cluster.as_str()).execute(&mut *connection).await?;
        }
        Ok(())
    }
}

async fn save(connection: &mut PgConnection, cluster: &str, trackers: &Trackers) -> Result<()> {
    let known = trackers.by_name.iter().filter(|(_, tracker)| **tracker != Tracker::default());
    let (names, states): (Vec<&str>, Vec<_>) =
        known.map(|(name, tracker)| (name.as_str(), Json(tracker))).unzip();
    let upsert = "INSERT INTO evenkeel.shadow_trackers AS t SELECT $1, * FROM unnest($2::text[], $3::jsonb[])
                  ON CONFLICT (cluster, target) DO UPDATE SET state = excluded.state WHERE t.state <> excluded.state";
    sqlx::query(upsert).bind(cluster).bind(names).bind(states).execute(&mut *connection).await?;

    let (mut series, mut days, mut packed) = (Vec::new(), Vec::new(), Vec::new());
    for (id, points) in &trackers.points {
        for of_a_day in points.chunk_by(|one, next| day_of(one.time) == day_of(next.time)) {
            series.push(*id);
            days.push(day_of(of_a_day[0].time));
            packed.push(pack(of_a_day)?);
        }
    }
    let append = "INSERT INTO evenkeel.shadow_points AS p SELECT $1, * FROM unnest($2::uuid[], $3::integer[], $4::bytea[])
                  ON CONFLICT (cluster, series, day) DO UPDATE SET points = p.points || excluded.points";
    sqlx::query(append).bind(cluster).bind(series).bind(days).bind(packed).execute(&mut *connection).await?;
    let drop_ended =
        sqlx::query("DELETE FROM evenkeel.shadow_points WHERE cluster = $1 AND series = ANY ($2)");
    drop_ended.bind(cluster).bind(&trackers.ended).execute(connection).await?;
    Ok(())
}

impl Reader {
    async fn shadow_progress(&mut self) -> Result<Position> {
        let query = sqlx::query_scalar("SELECT position FROM evenkeel.shadow_progress WHERE cluster = $1");
        Ok(query.bind(self.store.cluster.as_str()).fetch_optional(&mut self.connection).await?.unwrap_or(0))
    }

    /// Follows one stretch of the log, and returns the position at which that ends.
    async fn track(&mut self, trackers: &mut Trackers, after: Position) -> Result<Position> {
        let (through, mut events) = (self.head.position.min(after + STRETCH), Vec::new());
        let selection = Selection { through: Some(through), kinds: KINDS.into(), ..Selection::after(after) };
        let scan = self.scan(&selection, |entry| {
            events.extend(Event::of(entry));
            Ok(())
        });
        scan.await?;

        let (mut names, mut pools) = (HashSet::new(), HashSet::new());
        for event in &events {
            names.insert(event.target.as_str());
            if matches!(event.what, What::Policy { .. } | What::Renamed(_)) {
                pools.insert(event.target.as_str());
            }
        }
        // A group's own name holds no slash.
        let wanted =
            "target IN (SELECT unnest($2)) OR substring(target FROM '^(.*)/') IN (SELECT unnest($3))";
        self.load_trackers(trackers, wanted, &Vec::from_iter(names), &Vec::from_iter(pools)).await?;
        events.iter().for_each(|event| trackers.apply(event));
        Ok(through)
    }

    /// Adds the stored trackers that meet `condition`, but for those that are here already.
    async fn load_trackers(
        &mut self,
        trackers: &mut Trackers,
        condition: &str,
        names: &[&str],
        pools: &[&str],
    ) -> Result<()> {
        let sql = format!(
            "SELECT target, state FROM evenkeel.shadow_trackers WHERE cluster = $1 AND ({condition})"
        );
        let query =
            sqlx::query_as(AssertSqlSafe(sql)).bind(self.store.cluster.as_str()).bind(names).bind(pools);
        let rows: Vec<(String, Json<Tracker>)> = query.fetch_all(&mut self.connection).await?;
        for (name, Json(tracker)) in rows {
            trackers.by_name.entry(name.parse().map_err(anyhow::Error::msg)?).or_insert(tracker);
        }
        Ok(())
    }
}
