//! Going from the first version's database to this one's.

use std::fs;

use serde_json::json;

use crate::compaction::{answers, assert_same};
use crate::support::{Stack, until, until_ok};

async fn first_version() -> Stack {
    let stack = Stack::start().await;
    let dump =
        fs::File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/live/logs/1-whole.sql.zst")).unwrap();
    stack.execute(&(String::from_utf8(zstd::decode_all(dump).unwrap()).unwrap() + "RESET ALL")).await;
    stack
}

#[tokio::test]
async fn an_old_log_is_compacted_and_verify_says_what_it_did_not_decide_again() {
    let stack = first_version().await;
    stack.execute("CREATE VIEW mine AS SELECT value FROM evenkeel.samples").await;
    let before = answers(&stack).await;
    assert!(before[1].contains("follow version 1 of the rules"), "{}", before[1]);
    assert!(stack.run(&["compact", "--json"]).json()["events"].as_u64() > Some(30));
    assert_same(&before, &answers(&stack).await);
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM mine").await, 6);

    let _serve = stack.serve(&[]).await;
    stack.publish("scaling.web", json!({"status": "observed", "count": 7})).await;
    stack.until_sql("SELECT to_count = 20 FROM evenkeel.commands WHERE from_count = 7").await;
    for line in [&["verify"][..], &["rebuild"], &["verify"]] {
        stack.run(line).ok();
    }
    let verdict = stack.run(&["verify", "--json"]).json();
    assert!(verdict["decisions"].as_u64() > Some(0));
    assert_eq!(
        (&verdict["other_rules"][0]["rules"], &verdict["other_rules"][0]["through"]),
        (&json!(1), &json!(75))
    );

    stack.execute("SET LOCAL session_replication_role = replica; DELETE FROM evenkeel.records WHERE kind = 'rejected'").await;
    stack.run(&["verify"]).fails(1);
}

/// The statements are those of the first version's writer.
#[tokio::test]
async fn the_old_writer_commits_across_the_migration_until_a_new_one_takes_over() {
    let mut stack = first_version().await;
    stack.execute("UPDATE evenkeel.clusters SET lease_until = now() + interval '1 hour'").await;
    let mut backup = stack.db.begin().await.unwrap();
    sqlx::raw_sql("LOCK evenkeel.samples IN ACCESS SHARE MODE").execute(&mut *backup).await.unwrap();
    // It migrates, and then exits for want of NATS, so that it cannot take over yet.
    stack.nats.stop().unwrap();
    let mut standby = stack.spawn(stack.evenkeel().arg("serve"));
    until("the migration to give way", async || standby.log().contains("the migration waits")).await;
    let term: uuid::Uuid = stack.scalar("SELECT term FROM evenkeel.clusters").await;
    let db = stack.db.clone();
    let commit = async |position: i64| {
        let mut connection = db.begin().await?;
        let mut copy = connection.copy_in_raw("COPY evenkeel.samples FROM STDIN (FORMAT csv)").await?;
        copy.send(format!("{position},now,now,1,-1,default,other,load,\"\",\"\"\n").into_bytes()).await?;
        copy.finish().await?;
        let batch = json!({"after": position - 1, "through": position, "checkpoint": {"sequence": 0}, "projections": {}});
        let call = format!("SELECT evenkeel.commit_batch('default', '{term}', '{batch}')");
        sqlx::raw_sql(sqlx::AssertSqlSafe(call)).execute(&mut *connection).await?;
        connection.commit().await
    };
    commit(76).await.unwrap();
    backup.rollback().await.unwrap();
    until("the migration", async || standby.exited().unwrap().is_some()).await;
    commit(77).await.unwrap();
    assert!(stack.run(&["compact"]).fails(1).contains("upgrade it first"));

    stack.nats.start().unwrap();
    let serve = stack.spawn(stack.evenkeel().arg("serve"));
    until_ok(&serve, "/leaderz").await;
    drop(serve);
    stack.execute(&format!("UPDATE evenkeel.clusters SET term = '{term}'")).await;
    let next = stack.scalar("SELECT position + 1 FROM evenkeel.clusters").await;
    assert!(commit(next).await.unwrap_err().to_string().contains("a later version"));
    stack.run(&["verify"]).ok();
}
