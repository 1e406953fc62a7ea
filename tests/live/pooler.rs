//! Everything works behind PgBouncer in transaction mode, with its defaults.

use std::process::Command;

use evenkeel::dev::{Launch, Server, free_port, run_unprivileged};
use nix::sys::signal::Signal;

use crate::serve::add_web;
use crate::support::{Stack, until_ok};

fn start_pgbouncer(stack: &Stack) -> Server {
    let (port, config) = (free_port().unwrap(), stack.folder().join("pgbouncer.ini"));
    let password = url::Url::parse(stack.postgres.url()).unwrap().password().unwrap().to_owned();
    // Handing out the few connections in turn shows up any reliance on a session.
    let text = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=evenkeel password={password}\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
         pool_mode = transaction\ndefault_pool_size = 4\nmin_pool_size = 4\nserver_round_robin = 1\n",
        stack.postgres.port()
    );
    std::fs::write(&config, text).unwrap();
    let program = which::which("pgbouncer").or_else(|_| which::which("/usr/sbin/pgbouncer"));
    let mut command = Command::new(program.expect("pgbouncer is not installed"));
    run_unprivileged(command.arg(config)).unwrap();
    let (log, url) =
        (stack.folder().join("pgbouncer.log"), format!("postgres://any@127.0.0.1:{port}/postgres"));
    Server::launch(Launch { command, log, ready: "process up", stop: Signal::SIGKILL, port, url }).unwrap()
}

#[tokio::test]
async fn a_writer_a_standby_and_the_tools_work_behind_pgbouncer() {
    let stack = Stack::start().await;
    let pooler = start_pgbouncer(&stack);
    let pooled = |args: &[&str]| stack.run(&[args, &["--database-url", pooler.url()]].concat()).ok();
    let mut writer = stack.serve(&["--database-url", pooler.url()]).await;
    let standby = stack.spawn(stack.evenkeel().arg("serve").env("DATABASE_URL", pooler.url()));
    until_ok(&standby, "/readyz").await;
    add_web(&stack, "0s").await;
    stack.bus().await.publish_all((0..3000).map(|_| ("metric.web.load", "15".into()))).await.unwrap();
    stack.until_sql("SELECT count(*) = 3000 FROM evenkeel.samples").await;

    writer.stop().unwrap();
    stack.publish("metric.web.load", 20).await;
    stack.until_sql("SELECT desired = 20 FROM evenkeel.allocations").await;
    assert!(pooled(&["export"]).lines().count() > 3000);
    pooled(&["archive", "--older-than", "0s", "--discard"]);
    pooled(&["rebuild"]);
    pooled(&["verify"]);
    for log in [writer.log(), standby.log()] {
        assert!(!log.contains("prepared statement") && !log.contains("Postgres failed"), "{log}");
    }
}
