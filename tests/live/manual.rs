//! The manual is true: its commands, policies, programs and SQL are run as they are printed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use evenkeel::core::record::Code;
use evenkeel::dev::postgres_bin;
use itertools::Itertools;
use serde_json::Value;
use sqlx::AssertSqlSafe;

use crate::scene;
use crate::support::{Stack, evenkeel, run};

fn pages() -> Vec<PathBuf> {
    let files = [".", "docs"].into_iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .collect()
}

/// The fenced blocks of one language.
fn blocks(page: impl AsRef<Path>, language: &str) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let fenced = text.split("\n```").skip(1).step_by(2);
    fenced
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.to_owned() + "\n"))
        .collect()
}

/// A program in the stack's folder, with its URLs, and with `evenkeel` and `psql` on the PATH.
fn as_a_user(stack: &Stack, program: &str) -> Command {
    let binary = Path::new(env!("CARGO_BIN_EXE_evenkeel")).parent().unwrap();
    let path = format!(
        "{}:{}:{}",
        binary.display(),
        std::env::var("PATH").unwrap(),
        postgres_bin().unwrap().display()
    );
    let mut command = Command::new(program);
    command.current_dir(stack.folder()).env("PATH", path).env_remove("EVENKEEL_CLUSTER");
    command.env("DATABASE_URL", stack.postgres.url()).env("NATS_URL", stack.nats.url());
    command
}

fn follow(stack: &Stack, page: &str) -> String {
    run(as_a_user(stack, "bash").args(["-euo", "pipefail", "-c", &blocks(page, "sh").concat()])).ok()
}

#[tokio::test]
async fn the_tutorial_goes_as_it_says() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    let output = follow(&stack, "docs/tutorial.md");
    for part in
        ["no_count", "10 → 15", "shop stays at 15: debounce", "launch", "Nothing was applied", "1 passed"]
    {
        assert!(output.contains(part), "no {part:?} in\n{output}");
    }
    let counts = "SELECT array_agg(to_count ORDER BY generation) FROM evenkeel.commands";
    assert_eq!(stack.scalar::<Vec<i32>>(counts).await, [15, 20]);
}

#[tokio::test]
async fn the_commands_of_the_cli_page_work() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    assert!(follow(&stack, "docs/cli.md").contains("The cluster: resumed"));
}

#[tokio::test]
async fn each_producer_delivers_its_sample() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    let (page, clients) = ("docs/producers.md", Path::new(env!("CARGO_TARGET_TMPDIR")).join("clients"));
    fs::create_dir_all(&clients).unwrap();
    if !clients.join("nats").exists() {
        run(Command::new("python3").args(["-m", "pip", "install", "nats-py", "--target"]).arg(&clients)).ok();
    }
    if !clients.join("node_modules/@nats-io/jetstream").exists() {
        let packages = ["@nats-io/transport-node", "@nats-io/jetstream"];
        run(Command::new("npm").args(["install", "--no-audit", "--prefix"]).arg(&clients).args(packages))
            .ok();
    }

    follow(&stack, page);
    for (language, program, file) in [("python", "python3", "producer.py"), ("js", "node", "producer.mjs")] {
        fs::write(clients.join(file), blocks(page, language).concat()).unwrap();
        run(as_a_user(&stack, program).arg(clients.join(file))).ok();
    }
    stack
        .until_sql("SELECT array_agg(source ORDER BY source) = '{node,python,shell}' FROM evenkeel.samples")
        .await;
}

#[tokio::test]
async fn the_ten_questions_get_the_right_answers_as_a_reader() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    scene::set(&stack).await;
    let answers: [(&str, &[&str]); 10] = [
        ("explanation", &["load 20 ÷ 4 per task = 5", "load 60 ÷ 4 per task = 15"]),
        ("reason", &["steady"]),
        ("count", &["15"]),
        ("target", &["batch", "blind", "capped"]),
        ("status", &["failed", "sent"]),
        ("target", &["batch/small", "capped", "jobs", "web"]),
        ("who", &["ana", "null"]),
        ("direction", &["down"]),
        ("target", &["web"]),
        ("subject", &["metric.web.bad", "metric.web.load"]),
    ];
    stack
        .until_sql("SELECT count(*) = 0 FROM evenkeel.cooldowns WHERE direction = 'up' AND ended_at IS NULL")
        .await;
    let mut connection = stack.db.acquire().await.unwrap();
    sqlx::raw_sql("SET ROLE evenkeel_reader").execute(&mut *connection).await.unwrap();
    for (query, (column, expected)) in blocks("docs/sql.md", "sql").iter().zip_eq(answers) {
        let sql = format!("SELECT to_jsonb(answer) FROM ({}) answer", query.trim().trim_end_matches(';'));
        let rows: Vec<Value> =
            sqlx::query_scalar(AssertSqlSafe(sql)).fetch_all(&mut *connection).await.unwrap();
        let found = rows.iter().map(|row| row[column].to_string().replace('"', "")).sorted().dedup();
        assert_eq!(found.collect_vec(), expected, "{query}");
    }
}

#[tokio::test]
async fn all_sql_in_the_manual_runs() {
    let stack = Stack::start().await;
    let _server = stack.serve(&[]).await;
    for page in pages() {
        let script = format!("BEGIN;\n{};\nROLLBACK;", blocks(&page, "sql").join(";\n"));
        fs::write(stack.folder().join("page.sql"), script).unwrap();
        let ran = run(as_a_user(&stack, "psql").args([
            stack.postgres.url(),
            "-Xv",
            "ON_ERROR_STOP=1",
            "-f",
            "page.sql",
        ]));
        assert_eq!(ran.code, Some(0), "{}: {}", page.display(), ran.stderr);
    }
}

#[test]
fn every_policy_in_the_manual_is_valid_and_every_scenario_passes() {
    let (folder, mut tried) = (tempfile::tempdir().unwrap(), 0);
    for page in pages() {
        for block in blocks(&page, "yaml") {
            let has = |key: &str| {
                block.lines().any(|line| {
                    line.trim_start_matches(['-', '{']).trim_start().starts_with(key)
                        && !line.starts_with(' ')
                })
            };
            let command = match () {
                () if has("steps:") && has("policies:") => "test",
                () if has("service:") || has("pool:") => "check",
                () => continue,
            };
            fs::write(folder.path().join("block.yaml"), &block).unwrap();
            let ran = run(evenkeel().current_dir(&folder).args([command, "block.yaml"]));
            assert_eq!(ran.code, Some(0), "{}:\n{block}{}{}", page.display(), ran.stdout, ran.stderr);
            tried += 1;
        }
    }
    assert!(tried >= 2);
}

/// Many of these need a platform or a file, so they are parsed and not run.
#[test]
fn every_command_in_the_manual_and_the_help_has_flags_that_exist() {
    let mut scripts: Vec<_> = pages().iter().flat_map(|page| blocks(page, "sh")).collect();
    let mut commands = vec![evenkeel::cli::command()];
    while let Some(command) = commands.pop() {
        scripts.extend(command.get_after_help().map(ToString::to_string));
        commands.extend(command.get_subcommands().cloned());
    }
    let (script, mut wrong, mut tried) = (scripts.join("\n").replace("\\\n", " "), Vec::new(), 0);
    for line in script.lines().map(str::trim).filter(|line| line.starts_with("evenkeel ")) {
        let words = shlex::split(line).unwrap_or_default();
        let words = words.iter().take_while(|word| !word.starts_with(['|', '<', '>', '&']));
        tried += 1;
        match evenkeel::cli::command().try_get_matches_from(words) {
            Err(error) if error.use_stderr() => wrong.push(format!("{line}\n{error}")),
            _ => {}
        }
    }
    assert!(wrong.is_empty() && tried > 30, "{}", wrong.join("\n"));
}

#[test]
fn every_reason_is_explained() {
    let page = fs::read_to_string("docs/monitoring.md").unwrap();
    let missing: Vec<_> = Code::ALL.iter().filter(|code| !page.contains(&format!("`{code}`"))).collect();
    assert!(missing.is_empty(), "{missing:?}");
}
