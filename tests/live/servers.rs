//! The private servers themselves.

use std::net::TcpStream;
use std::time::Duration;

use tokio::time::timeout;

use crate::support::{Stack, until};

#[tokio::test]
async fn servers_keep_their_port_and_data_through_a_crash_and_leave_nothing_behind() {
    let mut stack = Stack::start().await;
    sqlx::query("CREATE TABLE kept AS SELECT 7 AS n").execute(&stack.db).await.unwrap();

    stack.postgres.kill().unwrap();
    stack.postgres.start().unwrap();
    stack.nats.restart().unwrap();
    stack.until_sql("SELECT n = 7 FROM kept").await;
    until("NATS to answer", async || async_nats::connect(stack.nats.url()).await.is_ok()).await;

    let (ports, folder) = ([stack.postgres.port(), stack.nats.port()], stack.folder().to_owned());
    drop(stack);
    assert!(ports.iter().all(|&port| TcpStream::connect(("127.0.0.1", port)).is_err()));
    assert!(!folder.exists());
}

#[tokio::test]
async fn a_frozen_postgres_answers_nothing_until_it_thaws() {
    let mut stack = Stack::start().await;
    let mut connection = stack.db.acquire().await.unwrap();
    stack.postgres.freeze().unwrap();
    let mut query = Box::pin(sqlx::query("SELECT 1").execute(&mut *connection));
    assert!(timeout(Duration::from_millis(300), &mut query).await.is_err());
    stack.postgres.thaw().unwrap();
    query.await.unwrap();
}
