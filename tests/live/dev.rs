//! `evenkeel dev`, and the compose file's settings outside containers.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use evenkeel::dev::{Launch, Server, temporary_folder};
use itertools::Itertools;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use sqlx::{AssertSqlSafe, PgPool};
use url::Url;

use crate::support::{Stack, evenkeel, run, until, until_ok};

fn launch(command: Command, log: &Path, ready: &'static str) -> Server {
    let launch =
        Launch { command, log: log.into(), ready, stop: Signal::SIGINT, port: 0, url: String::new() };
    Server::launch(launch).unwrap()
}

fn start_dev(folder: &Path, args: &[&str]) -> Server {
    let mut command = evenkeel();
    command.current_dir(folder).env("TMPDIR", folder).arg("dev").args(args);
    launch(command, &folder.join("dev.log"), "LIMIT 10")
}

/// The ports of Postgres, NATS and the dashboard, from what it printed.
fn ports(dev: &Server) -> Vec<u16> {
    let (log, port) = (dev.log(), |word: &str| Url::parse(word).ok()?.port());
    let ports: Vec<_> = log.split([' ', '\n', '=']).filter_map(port).unique().collect();
    assert_eq!(ports.len(), 3, "{log}");
    ports
}

fn none_listens(ports: &[u16]) -> bool {
    ports.iter().all(|&port| TcpStream::connect(("127.0.0.1", port)).is_err())
}

#[tokio::test]
async fn dev_plays_a_trace_its_suggestions_work_and_ctrl_c_leaves_nothing() {
    let folder = temporary_folder().unwrap();
    fs::write(folder.path().join("trace.csv"), "t,load\n0,10\n60,70\n120,70\n180,70\n").unwrap();
    let mut dev = start_dev(folder.path(), &["--trace", "trace.csv"]);
    for part in ["requests 70 ÷ 2 per task = 35", "running/desired"] {
        until(part, async || dev.log().contains(part)).await;
    }

    let log = dev.log();
    let suggested =
        log.lines().skip_while(|line| !line.starts_with("Try")).skip(1).take_while(|line| !line.is_empty());
    let output = run(Command::new("bash").args(["-ec", &suggested.format("\n").to_string()])).ok();
    assert!(
        output.contains("mailer") && output.contains("Published") && output.contains("to_count"),
        "{output}"
    );

    let data = PathBuf::from(log.lines().find_map(|line| line.strip_prefix("  Data")).unwrap().trim());
    assert!(data.exists());
    assert!(dev.stop().unwrap().unwrap().success());
    assert!(none_listens(&ports(&dev)) && !data.exists());
}

#[tokio::test]
async fn dev_keeps_its_folder_to_itself_and_its_servers_end_even_if_it_is_killed() {
    let folder = temporary_folder().unwrap();
    let dev = start_dev(folder.path(), &["--no-demo", "--data", "data"]);
    let second = run(evenkeel().current_dir(&folder).args(["dev", "--data", "data"]));
    assert!(second.fails(1).contains("another `evenkeel dev`"));

    kill(Pid::from_raw(dev.pid().unwrap().cast_signed()), Signal::SIGKILL).unwrap();
    until("its servers to end", async || none_listens(&ports(&dev))).await;
    until("Postgres to finish", async || !folder.path().join("data/postgres/data/postmaster.pid").exists())
        .await;
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(|item| item.as_str().unwrap()).collect()
}

/// A service's command and environment, with this test's servers in place of the containers.
fn outside_containers(service: &Value, stack: &Stack) -> Command {
    let mut command = evenkeel();
    command.args(strings(&service["command"]));
    for (name, value) in service["environment"].as_object().unwrap() {
        let value = value.as_str().unwrap().replace("0.0.0.0", "127.0.0.1");
        let value =
            value.replace("postgres://evenkeel:evenkeel@postgres:5432/evenkeel", stack.postgres.url());
        command.env(name, value.replace("nats://nats:4222", stack.nats.url()));
    }
    command
}

#[tokio::test]
async fn the_compose_file_s_commands_and_grafana_s_queries_work_outside_containers() {
    let compose: Value = serde_saphyr::from_str(&fs::read_to_string("docker-compose.yml").unwrap()).unwrap();
    let services = &compose["services"];
    for service in services.as_object().unwrap().values() {
        assert!(strings(&service["ports"]).iter().all(|port| port.starts_with("127.0.0.1:")));
        let mounted = strings(&service["volumes"]).into_iter().filter(|volume| volume.starts_with('.'));
        assert!(mounted.into_iter().all(|volume| Path::new(volume.split(':').next().unwrap()).exists()));
    }

    let stack = Stack::start().await;
    let role = fs::read_to_string("packaging/grafana/role.sql").unwrap();
    sqlx::raw_sql(AssertSqlSafe(role)).execute(&stack.db).await.unwrap();
    let server = stack.spawn(&outside_containers(&services["evenkeel"], &stack));
    let probe = Url::parse(strings(&services["evenkeel"]["healthcheck"]["test"]).last().unwrap()).unwrap();
    until_ok(&server, probe.path()).await;
    let _demo = launch(outside_containers(&services["demo"], &stack), &stack.folder().join("demo.log"), "");
    stack
        .until_sql("SELECT count(DISTINCT target) >= 2 FROM evenkeel.commands WHERE status = 'applied'")
        .await;
    assert_eq!(stack.scalar::<i64>("SELECT count(*) FROM evenkeel.rejections").await, 0);

    let grafana = format!("postgres://grafana:grafana@127.0.0.1:{}/postgres", stack.postgres.port());
    let grafana = PgPool::connect(&grafana).await.unwrap();
    let dashboard: Value =
        serde_json::from_slice(&fs::read("packaging/grafana/dashboard.json").unwrap()).unwrap();
    let panels = dashboard["panels"].as_array().unwrap().iter().map(|panel| &panel["targets"][0]["rawSql"]);
    let variables =
        dashboard["templating"]["list"].as_array().unwrap().iter().map(|variable| &variable["query"]);
    for query in panels.chain(variables).map(|query| query.as_str().unwrap()) {
        let expansions = [
            ("${cluster:sqlstring}", "'default'"),
            ("${target:sqlstring}", "'web'"),
            ("$__timeFrom()", "now() - interval '1 hour'"),
            ("$__timeTo()", "now()"),
            ("$__timeFilter(time)", "time BETWEEN now() - interval '1 hour' AND now()"),
            ("$__timeGroupAlias(time, $__interval)", "floor(extract(epoch FROM time) / 10) * 10 AS time"),
        ];
        let sql = expansions.iter().fold(query.to_owned(), |sql, (name, value)| sql.replace(name, value));
        let rows = sqlx::query(AssertSqlSafe(sql)).fetch_all(&grafana).await.unwrap();
        assert_eq!(rows.is_empty(), query.contains("'failed'") || query.contains("rejections"), "{query}");
    }
}

#[tokio::test]
async fn dev_rides_out_a_stall_of_nats() {
    let folder = temporary_folder().unwrap();
    let mut dev = start_dev(folder.path(), &[]);
    let child = ["-P", &dev.pid().unwrap().to_string(), "nats-server"];
    let nats = Pid::from_raw(run(Command::new("pgrep").args(child)).ok().trim().parse().unwrap());
    kill(nats, Signal::SIGSTOP).unwrap();
    until("a publish to time out", async || dev.log().contains("warning: NATS")).await;
    kill(nats, Signal::SIGCONT).unwrap();
    let printed = dev.log().len();
    until("a new decision", async || dev.log()[printed..].contains('→')).await;
    assert!(dev.stop().unwrap().unwrap().success());
}
