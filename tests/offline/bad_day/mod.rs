//! Random policies against a platform that misbehaves, in a closed loop. The rules are judged from
//! what the platform really does. `BAD_DAY_SEEDS=100..600` tries other seeds.

mod world;

use evenkeel::core::Engine;
use evenkeel::core::input::Message;
use evenkeel::core::record::{Code, Command, Direction, Record};
use evenkeel::core::time::Timestamp;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use self::world::{FULL, TICK, Trouble, World};
use crate::histories::at;

const MINUTE: i64 = 60 / TICK;
/// The share of a task that the policies aim to fill.
const TARGET: f64 = 0.7;
const MAX: u32 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Its count follows from the present load.
    Reactive,
    /// It may keep any margin that the past calls for.
    Forecast,
    Queue,
}

fn policy(random: &mut StdRng) -> (Kind, Value) {
    let goal = TARGET * FULL;
    let checks = [
        (Kind::Reactive, json!({"total": {"metric": "rps", "per_task": goal}})),
        (
            Kind::Reactive,
            json!({"total": {"metric": "rps", "per_task": goal, "window": "1m", "over": "max"}}),
        ),
        (Kind::Reactive, json!({"total": {"metric": "cpu", "per_task": goal}})),
        (Kind::Reactive, json!({"average": {"metric": "cpu", "target": goal}})),
        (Kind::Reactive, json!({"average": {"metric": "cpu", "target": goal, "tolerance": "10%"}})),
        (Kind::Reactive, json!({"average": {"metric": "mean_cpu", "target": goal, "lag": "30s"}})),
        (Kind::Forecast, json!({"forecast": {"metric": "cpu", "per_task": FULL}})),
        (Kind::Queue, json!({"queue": {"metric": "backlog", "per_task": 30}})),
        (Kind::Queue, json!({"queue": {"metric": "backlog", "item_time": "1s", "drain_within": "1m"}})),
    ];
    let (kind, check) = checks.choose(random).unwrap().clone();
    let mut policy = json!({"max": MAX, "checks": [check]});
    let choices = json!({
        "up": [null, {"cooldown": "30s"}, {"debounce": "15s"}],
        "down": [null, null, {"debounce": "5m"}, {"debounce": "1m", "cooldown": "0s"}],
        "timeout": [null, "3m"], "warmup": [null, "45s"], "spare": [null, null, 1],
    });
    for (field, values) in choices.as_object().unwrap() {
        policy[field] = values.as_array().unwrap().choose(random).unwrap().clone();
    }
    (kind, policy)
}

struct Day {
    seed: u64,
    kind: Kind,
    policy: Value,
    world: World,
    engine: Engine,
    /// The highest count of the present phase, and the count at its start.
    peak: u32,
    before: u32,
}

impl Day {
    fn new(seed: u64, kind: Kind, policy: Value) -> Self {
        let mut world = World::new(seed);
        world.outbox.push(("policy.web".into(), policy.clone()));
        Self { seed, kind, policy, world, engine: Engine::new().with_brief_holds(), peak: 0, before: 0 }
    }

    fn now(&self) -> Timestamp {
        at(self.world.tick * TICK)
    }

    #[track_caller]
    fn require(&self, holds: bool, rule: &str) {
        let World { trouble, tick, since, desired, usual_load, .. } = self.world;
        assert!(
            holds,
            "seed {}: {rule}\n  {}\n  {trouble:?} from tick {since} to {tick}: load {usual_load:.1}, {} ready, {} to {desired} desired, peak {}\n  {:?}",
            self.seed,
            self.policy,
            self.world.ready(),
            self.before,
            self.peak,
            self.engine.explain("web", self.now()).map(|explained| explained.reason),
        );
    }

    /// Returns the number of commands.
    fn run(&mut self, trouble: Option<Trouble>, minutes: i64) -> usize {
        self.world.begin(trouble);
        (self.before, self.peak) = (self.world.desired, self.world.desired);
        let mut commands = 0;
        for _ in 0..minutes * MINUTE {
            self.world.step(at((self.world.tick + 1) * TICK), self.kind == Kind::Queue);
            let (now, mut log) = (self.now(), Vec::new());
            for (subject, data) in std::mem::take(&mut self.world.outbox) {
                if self.is_read(&subject) {
                    self.engine.ingest(Message::new(subject, data.to_string(), now), &mut log);
                }
            }
            self.engine.decide(now, &mut log);
            assert!(!log.iter().any(|record| matches!(record, Record::Rejected(_))), "{log:?}");
            for command in log.iter().filter_map(Record::command) {
                self.judge_command(command);
                self.world.obey(command);
                (self.peak, commands) = (self.peak.max(command.to), commands + 1);
            }
        }
        commands
    }

    /// Samples that no check reads would only slow the test.
    fn is_read(&self, subject: &str) -> bool {
        let read =
            self.policy["checks"][0].as_object().and_then(|check| check.values().next()?["metric"].as_str());
        subject.strip_prefix("metric.web.").is_none_or(|metric| {
            Some(metric) == read || self.kind == Kind::Queue && ["arrivals", "in_flight"].contains(&metric)
        })
    }

    fn judge_command(&self, command: &Command) {
        let world = &self.world;
        self.require(
            !world.is(Trouble::Deleted) && !world.is(Trouble::Blocked),
            "no command that cannot work",
        );
        if command.direction == Direction::Up {
            return;
        }
        let is_long = world.tick - world.since > 2 * MINUTE;
        let is_unseen = is_long && (world.is(Trouble::NoSamples) || world.is(Trouble::DeadConnector));
        self.require(!is_unseen, "silence is no evidence of low load");
        if self.kind != Kind::Queue {
            self.require(!world.is(Trouble::Outage), "an outage is no evidence of low load");
        } else if !world.is(Trouble::NoSamples) {
            self.require(f64::from(command.to) >= world.in_flight, "work in hand is not stopped");
        }
    }

    /// The most tasks that the usual load could be said to need.
    fn ample(&self) -> u32 {
        (1.3 * self.world.usual_load / TARGET) as u32 + 3
    }

    fn judge_trouble(&self, trouble: Trouble) {
        let (world, kind) = (&self.world, self.kind);
        let hold = self.engine.state().targets.named("web").unwrap().scaling.hold();
        let usual = self.before.max(self.ample());
        match trouble {
            Trouble::Overload => {
                self.require(f64::from(world.desired) >= 0.9 * world.load(), "overload is met")
            }
            Trouble::Rollout if kind == Kind::Reactive => {
                self.require(self.peak <= usual, "start-up is no load")
            }
            Trouble::CrashLoop if self.is_read("metric.web.cpu") && kind == Kind::Reactive => {
                self.require(self.peak <= usual, "crashes are no load");
            }
            Trouble::CrashLoop if kind == Kind::Reactive => {
                self.require(self.peak < MAX / 2, "crashes do not run away")
            }
            Trouble::Outage if kind == Kind::Queue => self.require(
                u64::from(world.desired) == self.policy["spare"].as_u64().unwrap_or(0),
                "an empty queue scales in",
            ),
            Trouble::Glitch => {
                self.require(self.peak <= 10 * usual, "one sample orders ten times the count at most")
            }
            Trouble::DeadConnector => self.require(hold != Some(Code::Steady), "steady needs a connector"),
            Trouble::Deleted => {
                self.require(hold == Some(Code::Missing), "a deleted workload is said to be so")
            }
            Trouble::Outage | Trouble::NoRoom if world.ready() < self.before.min(world.desired) => {
                self.require(hold != Some(Code::Steady), "steady needs the capacity");
            }
            Trouble::NoSamples => self.require(hold != Some(Code::Steady), "steady needs samples"),
            Trouble::Rollout
            | Trouble::CrashLoop
            | Trouble::Outage
            | Trouble::NoRoom
            | Trouble::Blocked
            | Trouble::Refusing => {}
        }
    }

    fn judge_recovery(&self) {
        let desired = self.world.desired;
        self.require(f64::from(desired) >= 0.9 * self.world.usual_load, "the load is carried again");
        self.require(self.kind != Kind::Reactive || desired <= self.ample(), "no trouble does lasting harm");
    }
}

fn live_through(seed: u64) {
    let mut random = StdRng::seed_from_u64(!seed);
    let (kind, policy) = policy(&mut random);
    let mut day = Day::new(seed, kind, policy);
    day.run(None, 12);
    // Every kind comes first on some seed, whatever chance does.
    for index in [seed as usize, random.random_range(0..Trouble::ALL.len())] {
        let trouble = Trouble::ALL[index % Trouble::ALL.len()];
        day.run(Some(trouble), 16);
        day.judge_trouble(trouble);
        day.run(None, 25);
        day.judge_recovery();
    }
}

#[test]
fn the_rules_hold_through_every_kind_of_trouble() {
    let seeds = std::env::var("BAD_DAY_SEEDS").unwrap_or("0..33".into());
    let (first, end) = seeds.split_once("..").expect("BAD_DAY_SEEDS is a range such as 100..600");
    (first.parse().unwrap()..end.parse().unwrap()).for_each(live_through);
}

#[test]
fn the_rules_hold_on_a_fresh_seed() {
    let seed = u64::from(std::time::UNIX_EPOCH.elapsed().unwrap().subsec_nanos());
    // Not `eprintln!`, which the test harness hides on success.
    let line = format!("bad_day: BAD_DAY_SEEDS={seed}..{}\n", seed + 1);
    std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes()).unwrap();
    live_through(seed);
}

#[test]
fn a_steady_load_gives_a_steady_count() {
    let checks = [
        (Kind::Reactive, json!({"total": {"metric": "rps", "per_task": FULL}})),
        (Kind::Queue, json!({"queue": {"metric": "backlog", "per_task": 20}})),
        (Kind::Queue, json!({"queue": {"metric": "backlog", "item_time": "1s", "drain_within": "30s"}})),
    ];
    for (kind, check) in checks {
        let mut day = Day::new(1, kind, json!({"max": MAX, "checks": [check]}));
        (day.world.usual_load, day.world.desired) = (20.0, 1);
        day.run(None, 60);
        let commands = day.run(None, 120);
        day.require(commands <= 4 && day.peak <= 24, "twenty tasks' work keeps about twenty tasks");
    }
}
