//! An evaluator, or a rule for scale-in, written in Rhai. It has no clock, files or network, and budgets of steps and work.

mod compile;
mod meter;
mod scale_in;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use rhai::packages::{Package, StandardPackage};
use rhai::serde::{from_dynamic, to_dynamic};
use rhai::{Array, Dynamic, Engine, EvalAltResult, Module, Scope};
use serde::{Deserialize, Serialize};

use self::meter::Meter;
use super::evaluator::{Evaluator, NodeCounts, Shortfall};
use super::report::Class;
use crate::core::name::{Labels, Name, Text};
use crate::core::number::{Count, Measure};
use crate::core::placement::PendingTasks;
use crate::core::resources::Resources;
use crate::core::state::pool::{Pool, Shape, TaskKey};
use crate::core::time::{Span, Timestamp};

/// Calls within one another. A built-in function that calls a closure takes three levels.
const CALL_LEVELS: usize = 48;
/// Holds the deepest expressions at every level of calls, even in a debug build. Pages that are
/// not touched take no memory.
const STACK_BYTES: usize = 256 << 20;
/// Calls of `pack` and `lifetime` in one run.
const BUILT_IN_CALLS: u32 = 8;

static STANDARD: LazyLock<Arc<Module>> = LazyLock::new(|| StandardPackage::new().as_shared_module());

pub(crate) struct Script<'a>(pub &'a str);

/// One entry of `tasks`: like tasks. A script may leave out all but `resources`.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    #[serde(default)]
    target: Text,
    #[serde(default)]
    task: Text,
    #[serde(default)]
    class: Class,
    count: Option<Count>,
    resources: Resources,
    #[serde(default)]
    requires: Labels,
    #[serde(default)]
    spread: bool,
    /// In seconds.
    duration: Option<Measure>,
    pending: Option<bool>,
    /// Which of `tasks` it is, by which it keeps the constraints that a script does not see.
    lot: Option<usize>,
}

impl Task {
    fn of((lot, need): (usize, &PendingTasks)) -> Self {
        Self {
            target: need.example.target.clone().into(),
            task: need.example.task.clone(),
            class: need.shape.class,
            count: Some(Count(need.count)),
            resources: need.shape.resources.clone(),
            requires: need.requires().cloned().unwrap_or_default(),
            spread: need.shape.spread.is_some(),
            duration: need.shape.duration.map(|duration| Measure(duration.secs_f64())),
            pending: Some(need.shape.is_pending),
            lot: Some(lot),
        }
    }

    fn into_need(self, shortfall: &Shortfall) -> PendingTasks {
        let original = self.lot.and_then(|lot| shortfall.tasks().get(lot)).cloned().unwrap_or_default();
        let target: Name = self.target.parse().unwrap_or_default();
        let shape = Shape {
            constraints: original.shape.constraints.clone(),
            is_pending: self.pending.unwrap_or(true),
            class: self.class,
            resources: self.resources,
            requires: (!self.requires.is_empty()).then(|| self.requires.into()),
            spread: self.spread.then(|| target.clone()),
            duration: self.duration.map(|seconds| Span::from_secs_f64(seconds.0).min(Span::LONGEST)),
        };
        PendingTasks {
            shape,
            count: self.count.map_or(1, |count| count.0),
            example: TaskKey { target, task: self.task },
            ..original
        }
    }
}

#[derive(Serialize)]
struct Node<'a> {
    name: &'a Text,
    group: &'a Name,
    ready: bool,
    free: Resources,
}

#[derive(Serialize)]
struct Group<'a> {
    name: &'a Name,
    resources: Resources,
    labels: &'a Labels,
    cost: f64,
    startup: f64,
    desired: u32,
    room: u32,
}

#[derive(Serialize)]
struct Past<'a> {
    ago: f64,
    tasks: f64,
    resources: &'a Resources,
}

type Failure = Box<EvalAltResult>;

fn list<T: Serialize>(items: impl Iterator<Item = T>) -> Result<Array, Failure> {
    items.map(to_dynamic).collect()
}

fn past(pool: &Pool, now: Timestamp) -> Result<Array, Failure> {
    list(pool.history.samples().map(|(time, sample)| Past {
        ago: (now - *time).secs_f64().max(0.0),
        tasks: sample.tasks,
        resources: &sample.resources,
    }))
}

fn variables(shortfall: &Shortfall) -> Result<Scope<'static>, Failure> {
    let (nodes, mut scope) = (shortfall.nodes(), Scope::new());
    let node = |at| Node {
        name: nodes.name(at),
        group: nodes.group(at),
        ready: nodes.is_ready(at),
        free: nodes.free(at),
    };
    let groups = shortfall.groups().map(|(group, group_state)| Group {
        name: &group.name,
        resources: shortfall.after.view.space.resources(&group_state.capacity),
        labels: &group.labels,
        cost: group_state.cost,
        startup: group_state.startup.secs_f64(),
        desired: group_state.desired.unwrap_or(0),
        room: group_state.room,
    });
    scope.push("tasks", list(shortfall.tasks().iter().enumerate().map(Task::of))?);
    scope.push("nodes", list((0..nodes.len()).map(node))?);
    scope.push("groups", list(groups)?);
    scope.push("demand", past(&shortfall.pool, shortfall.time())?);
    Ok(scope)
}

fn engine(meter: &Arc<Meter>) -> Engine {
    let mut engine = Engine::new_raw();
    engine.register_global_module(STANDARD.clone()).set_max_variables(1000).set_max_call_levels(CALL_LEVELS);
    meter.install(&mut engine);
    let no_sleep = || Err::<(), Failure>("a script cannot sleep".into());
    engine
        .register_fn("sleep", move |_: rhai::INT| no_sleep())
        .register_fn("sleep", move |_: rhai::FLOAT| no_sleep());
    engine
}

fn add_evaluators(engine: &mut Engine, shortfall: &Shortfall) {
    let (shortfall, calls) = (Arc::new(shortfall.clone()), Arc::new(AtomicU32::new(0)));
    type BuiltIn = fn(&Shortfall, &[PendingTasks]) -> NodeCounts;
    let built_ins: [(&str, BuiltIn); 2] = [("pack", Shortfall::pack), ("lifetime", Shortfall::lifetime)];
    for (name, evaluate) in built_ins {
        let (shortfall, calls) = (shortfall.clone(), calls.clone());
        engine.register_fn(name, move |tasks: Array| -> Result<Dynamic, Failure> {
            if calls.fetch_add(1, Ordering::Relaxed) >= BUILT_IN_CALLS {
                return Err(
                    format!("more than the limit of {BUILT_IN_CALLS} calls of pack and lifetime").into()
                );
            }
            let tasks: Vec<Task> = from_dynamic(&tasks.into())?;
            to_dynamic(evaluate(
                &shortfall,
                &tasks.into_iter().map(|task| task.into_need(&shortfall)).collect::<Vec<_>>(),
            ))
        });
    }
}

/// Rhai recurses, both to parse and to run, and the caller's stack may be small.
fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("script".into()).stack_size(STACK_BYTES);
        let running = thread.spawn_scoped(scope, work).map_err(|error| format!("no thread: {error}"))?;
        running.join().unwrap_or_else(|_| Err("the script failed inside its interpreter".into()))
    })
}

impl Script<'_> {
    /// Says why it does not parse.
    pub(crate) fn check(&self) -> Result<(), String> {
        on_large_stack(|| compile::compiled(self.0).map(drop))
    }

    /// `entries` counts those of the lists in `variables`, and `read` makes sense of the result.
    fn run<T>(
        &self,
        entries: usize,
        variables: impl FnOnce() -> Result<Scope<'static>, Failure>,
        add_functions: impl FnOnce(&mut Engine),
        read: impl FnOnce(&Dynamic) -> Result<T, String>,
    ) -> Result<T, String> {
        let failed = |error: &dyn std::fmt::Display| format!("the script failed: {error}");
        let script = compile::compiled(self.0).map_err(|error| failed(&error))?;
        let meter = Meter::new(script.clone(), entries);
        let mut scope = variables().map_err(|error| failed(&error))?;
        let mut engine = engine(&meter);
        add_functions(&mut engine);
        let result = engine.eval_ast_with_scope::<Dynamic>(&mut scope, &script.ast);
        let answer = match meter.cause() {
            Some(cause) => Err(cause.to_owned()),
            None => result.map_err(|error| failed(&error)).and_then(|result| read(&result)),
        };
        meter.release();
        answer
    }
}

fn node_counts(result: &Dynamic) -> Result<NodeCounts, String> {
    let nonsense =
        |what: &dyn std::fmt::Display| format!("the script must return a map of group to count: {what}");
    if !result.is_map() {
        return Err(nonsense(&format_args!("it returned {}", result.type_name())));
    }
    let counts: BTreeMap<Name, Count> = from_dynamic(result).map_err(|error| nonsense(&error))?;
    Ok(counts.into_iter().map(|(group, count)| (group, count.0)).collect())
}

impl Evaluator for Script<'_> {
    fn evaluate(&self, shortfall: &Shortfall) -> Result<NodeCounts, String> {
        let entries = shortfall.tasks().len()
            + shortfall.nodes().len()
            + shortfall.groups().count()
            + shortfall.recent_demand().count();
        let add_functions = |engine: &mut Engine| add_evaluators(engine, shortfall);
        on_large_stack(|| self.run(entries, || variables(shortfall), add_functions, node_counts))
    }
}
