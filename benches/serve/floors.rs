//! What Postgres does by itself with like rows: a table with the columns of `evenkeel.events`, a
//! primary key and one index.

use std::time::Instant;

use anyhow::Result;
use bytes::BufMut;

use crate::rig::{Rig, cpu};
use crate::workload::Event;

/// As many as the writer commits at once.
const BATCH: usize = 20_000;

pub async fn create_table(rig: &Rig) -> Result<()> {
    rig.execute(
        "DROP TABLE IF EXISTS bare;
         CREATE TABLE bare (position bigint PRIMARY KEY, cluster text, time timestamptz, kind text, target text, data jsonb);
         CREATE INDEX ON bare (target, position);
         CHECKPOINT",
    )
    .await
}

fn kind_and_target(subject: &str) -> (&str, &str) {
    let mut tokens = subject.split('.');
    (tokens.next().unwrap_or_default(), tokens.next().unwrap_or_default())
}

/// Rows a second, and Postgres's CPU seconds. The rows are encoded beforehand.
pub async fn copy(rig: &Rig, events: &[Event]) -> Result<(f64, f64)> {
    create_table(rig).await?;
    let mut position = 0_i64;
    let encode = |batch: &[Event]| {
        let mut out = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0".to_vec();
        for (subject, payload) in batch {
            position += 1;
            let ((kind, target), number) = (kind_and_target(subject), position.to_be_bytes());
            out.put_i16(6);
            let data = [b"\x01", payload.as_bytes()].concat();
            for field in [&number, &b"default"[..], &number, kind.as_bytes(), target.as_bytes(), &data] {
                out.put_i32(field.len() as i32);
                out.put_slice(field);
            }
        }
        out.put_i16(-1);
        out
    };
    let batches: Vec<Vec<u8>> = events.chunks(BATCH).map(encode).collect();
    let mut connection = rig.db.acquire().await?;
    let (start, used) = (Instant::now(), cpu(&rig.postgres)?);
    for batch in batches {
        let mut copy = connection.copy_in_raw("COPY bare FROM STDIN (FORMAT binary)").await?;
        copy.send(batch).await?;
        copy.finish().await?;
    }
    Ok((events.len() as f64 / start.elapsed().as_secs_f64(), cpu(&rig.postgres)? - used))
}

/// One row in one transaction.
pub async fn insert(
    connection: &mut sqlx::PgConnection,
    position: i64,
    (subject, payload): &Event,
) -> Result<()> {
    let (kind, target) = kind_and_target(subject);
    let insert = sqlx::query("INSERT INTO bare VALUES ($1, 'default', now(), $2, $3, $4::jsonb)");
    insert.bind(position).bind(kind).bind(target).bind(payload).execute(connection).await?;
    Ok(())
}

/// Rows a second.
pub async fn row_by_row(rig: &Rig, events: &[Event]) -> Result<f64> {
    create_table(rig).await?;
    let (mut connection, start) = (rig.db.acquire().await?, Instant::now());
    for (position, event) in (0..).zip(events) {
        insert(&mut connection, position, event).await?;
    }
    Ok(events.len() as f64 / start.elapsed().as_secs_f64())
}
