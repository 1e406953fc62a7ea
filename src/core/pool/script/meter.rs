//! Counts a running script's steps and work, and stops it at a limit.
//!
//! Work is in nominal bytes that are copied, built or searched. All memory that a script holds has
//! been counted as work, so that one budget bounds both. The weights are fixed, and not those of
//! an allocator, so a script stops at the same step on any machine.

use std::any::TypeId;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rhai::{Dynamic, Engine, EvalAltResult, FnPtr, NativeCallContext, Position};

use super::Failure;
use super::compile::Compiled;

/// The functions that a compiled script calls: around each value, around the right side of `+=`,
/// and in place of each built-in function.
pub(super) const COPY: &str = "metered_copy";
pub(super) const APPEND: &str = "metered_append";
pub(super) const CALL: &str = "metered_call";
/// No built-in function takes more, beside its receiver.
pub(super) const MOST_ARGUMENTS: usize = 4;
/// Built-in functions whose results can be far larger than their arguments.
pub(super) const AMPLIFIERS: [&str; 3] = ["pad", "replace", "blob"];
/// Methods of arrays that take the name of a function in place of a closure.
const TAKE_NAMES: [&str; 11] =
    ["map", "filter", "reduce", "reduce_rev", "some", "all", "sort", "dedup", "drain", "retain", "index_of"];

/// The budgets: a base, and more for each entry that the script is given.
const STEPS: (usize, usize) = (200_000, 200);
const WORK: (usize, usize) = (64 << 20, 64 << 10);
const VALUE_BYTES: (usize, usize) = (4 << 20, 8 << 10);
const MOST_STEPS: usize = 5_000_000;
const MOST_WORK: usize = 512 << 20;
/// For one string, and for all text that `+=` appends. Indexing a string scans it, unmetered.
const TEXT_BYTES: usize = 256 << 10;
/// Levels of arrays, maps and closures within one another.
const DEPTH: usize = 32;

const VALUE_WEIGHT: usize = 16;
const KEY_WEIGHT: usize = 32;
/// Even a map of one entry has a whole node of a B-tree.
const MAP_WEIGHT: usize = 512;
/// The steps that a call of the meter takes, which are not the script's own.
const OWN_STEPS: i64 = 2;

pub(super) fn is_own_name(name: &str) -> bool {
    [COPY, APPEND, CALL].contains(&name)
}

pub(super) struct Meter {
    script: Arc<Compiled>,
    largest_value: usize,
    steps_left: AtomicI64,
    work_left: AtomicI64,
    text_left: AtomicI64,
    /// Why the script was stopped. It cannot catch that.
    cause: OnceLock<String>,
    /// The variables that closures have captured.
    captured: Mutex<Vec<Dynamic>>,
}

/// Whether there was that much left.
fn spend(left: &AtomicI64, amount: usize) -> bool {
    let amount = amount.min(u32::MAX as usize) as i64;
    left.fetch_sub(amount, Relaxed) >= amount
}

fn text_length(value: &Dynamic) -> Option<usize> {
    value.as_immutable_string_ref().ok().map(|text| text.len())
}

impl Meter {
    pub(crate) fn new(script: Arc<Compiled>, entries: usize) -> Arc<Self> {
        let budget = |(base, each): (usize, usize)| base + each * entries;
        Arc::new(Self {
            script,
            largest_value: budget(VALUE_BYTES),
            steps_left: AtomicI64::new(budget(STEPS).min(MOST_STEPS) as i64),
            work_left: AtomicI64::new(budget(WORK).min(MOST_WORK) as i64),
            text_left: AtomicI64::new(TEXT_BYTES as i64),
            cause: OnceLock::new(),
            captured: Mutex::default(),
        })
    }

    pub(crate) fn install(self: &Arc<Self>, engine: &mut Engine) {
        let meter = self.clone();
        engine.on_progress(move |_| {
            let within = meter.require(spend(&meter.steps_left, 1), "overran its budget of steps");
            (within.is_err() || meter.cause.get().is_some()).then_some(Dynamic::UNIT)
        });
        let meter = self.clone();
        engine.register_fn(COPY, move |value: Dynamic| meter.copy(value));
        let meter = self.clone();
        engine.register_fn(APPEND, move |value: Dynamic| meter.append(value));
        for given in 0..=MOST_ARGUMENTS {
            let (meter, types) = (self.clone(), vec![TypeId::of::<Dynamic>(); given + 2]);
            engine.register_raw_fn(CALL, types, move |context, arguments| meter.call(&context, arguments));
        }
    }

    pub(crate) fn cause(&self) -> Option<&str> {
        self.cause.get().map(String::as_str)
    }

    /// Empties the captured variables. Closures that capture one another would otherwise never be
    /// freed, or be freed by a recursion as deep as their chain.
    pub(crate) fn release(&self) {
        let mut captured = std::mem::take(&mut *self.captured.lock().unwrap_or_else(PoisonError::into_inner));
        for variable in &mut captured {
            if let Some(mut value) = variable.write_lock::<Dynamic>() {
                *value = Dynamic::UNIT;
            }
        }
    }

    fn require(&self, holds: bool, cause: &str) -> Result<(), Failure> {
        if holds {
            return Ok(());
        }
        self.cause.get_or_init(|| format!("the script {cause}"));
        Err(EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE).into())
    }

    fn charge(&self, work: usize) -> Result<(), Failure> {
        self.require(
            spend(&self.work_left, work),
            "overran its budget of work: it copies or searches too much",
        )
    }

    fn require_size(&self, bytes: usize, limit: usize) -> Result<(), Failure> {
        self.require(bytes <= limit, "made a value that is too large")
    }

    /// A built-in function that is called through a pointer would not be metered.
    fn require_own(&self, name: &str) -> Result<(), Failure> {
        let from = (name.to_owned(), 0);
        let is_own = self.script.functions.range(from..).next().is_some_and(|(own, _)| own == name);
        self.require(
            is_own && !AMPLIFIERS.contains(&name),
            "points to a function that it does not define: use a closure",
        )
    }

    fn copy(&self, value: Dynamic) -> Result<Dynamic, Failure> {
        self.steps_left.fetch_add(OWN_STEPS, Relaxed);
        if let Some(closure) = value.read_lock::<FnPtr>() {
            let variables = closure.iter_curry().filter(|variable| variable.is_shared()).cloned();
            self.captured.lock().unwrap_or_else(PoisonError::into_inner).extend(variables);
        }
        self.charge(self.weight(&value)?)?;
        Ok(value)
    }

    fn append(&self, value: Dynamic) -> Result<Dynamic, Failure> {
        self.steps_left.fetch_add(OWN_STEPS, Relaxed);
        let has_room = spend(&self.text_left, text_length(&value).unwrap_or(0));
        self.require(has_room, "made a string that is too large")?;
        Ok(value)
    }

    fn weight(&self, value: &Dynamic) -> Result<usize, Failure> {
        let mut weight = 0;
        self.weigh(value, 0, &mut weight).map(|()| weight)
    }

    fn weigh(&self, value: &Dynamic, depth: usize, weight: &mut usize) -> Result<(), Failure> {
        self.require(depth <= DEPTH, "nests arrays, maps or closures too deeply")?;
        *weight += VALUE_WEIGHT;
        if value.is_shared() {
            return match value.read_lock::<Dynamic>() {
                Some(inner) => self.weigh(&inner, depth, weight),
                None => self.require(false, "uses a variable that a closure inside it has captured"),
            };
        } else if let Ok(map) = value.as_map_ref() {
            *weight += MAP_WEIGHT;
            for (key, value) in map.iter() {
                *weight += KEY_WEIGHT + key.len();
                self.weigh(value, depth + 1, weight)?;
            }
        } else if let Ok(items) = value.as_array_ref() {
            items.iter().try_for_each(|item| self.weigh(item, depth + 1, weight))?;
        } else if let Some(bytes) = text_length(value) {
            self.require_size(bytes, TEXT_BYTES)?;
            *weight += bytes;
        } else if let Ok(blob) = value.as_blob_ref() {
            *weight += blob.len();
        } else if let Some(function) = value.read_lock::<FnPtr>() {
            self.require_own(function.fn_name())?;
            function.iter_curry().try_for_each(|variable| self.weigh(variable, depth + 1, weight))?;
        }
        self.require_size(*weight, self.largest_value)
    }

    /// `arguments` are the receiver, the function's name, and the rest, which have been metered.
    fn call(&self, context: &NativeCallContext, arguments: &mut [&mut Dynamic]) -> Result<Dynamic, Failure> {
        self.steps_left.fetch_add(OWN_STEPS, Relaxed);
        arguments.swap(0, 1);
        let (name, arguments) = arguments.split_at_mut(1);
        let name = name[0].take().into_immutable_string()?;
        self.require(name != "curry", "calls `curry`, which is not available: use a closure")?;

        let method = arguments[0].as_map_ref().ok().and_then(|map| {
            map.get(name.as_str()).filter(|value| value.is_fnptr()).map(|value| value.clone_cast::<FnPtr>())
        });
        if let Some(method) = method {
            let rest: Vec<Dynamic> = arguments[1..].iter_mut().map(|argument| argument.take()).collect();
            return method.call_raw(context, Some(&mut *arguments[0]), rest);
        }
        self.charge(self.search_work(&name, arguments)?)?;
        let growth = self.growth(&name, arguments)?;
        self.require_size(growth, if arguments[0].is_string() { TEXT_BYTES } else { self.largest_value })?;
        self.charge(growth)?;
        let result = context.call_native_fn_raw(name.as_str(), true, arguments)?;
        self.charge(self.weight(&result)?)?;
        Ok(result)
    }

    /// What a built-in function does to its receiver, at most.
    fn search_work(&self, name: &str, arguments: &[&mut Dynamic]) -> Result<usize, Failure> {
        let receiver: &Dynamic = arguments[0];
        let Ok(length) = receiver.as_array_ref().map(|items| items.len()) else {
            let is_lookup =
                matches!(name, "len" | "is_empty" | "contains" | "get" | "set" | "remove" | "mixin");
            return if receiver.is_map() && is_lookup { Ok(0) } else { self.weight(receiver) };
        };
        if let Some(Ok(function)) = arguments.get(1).map(|argument| argument.as_immutable_string_ref())
            && TAKE_NAMES.contains(&name)
            // Any other string there is a value to look for.
            && (name != "index_of" || AMPLIFIERS.contains(&function.as_str()))
        {
            self.require_own(&function)?;
        }
        // Moving an element along takes a fraction of the time that copying it does.
        Ok(match name {
            "len" | "is_empty" | "push" | "pop" | "append" | "get" | "set" => 0,
            "insert" | "remove" | "shift" => length,
            "drain" | "retain" => self.weight(receiver)? + length.saturating_mul(length) / 4,
            _ => self.weight(receiver)?,
        })
    }

    /// What one of the [`AMPLIFIERS`] is about to build, at most.
    fn growth(&self, name: &str, arguments: &[&mut Dynamic]) -> Result<usize, Failure> {
        let count = |value: &Dynamic| value.as_int().map_or(0, |count| count.max(0) as usize);
        // What is not a string there is a character.
        let bytes = |value: &Dynamic| text_length(value).unwrap_or(1);
        Ok(match (name, arguments) {
            ("blob", [length, ..]) => count(length),
            ("pad", [receiver, length, item]) if receiver.is_array() => {
                count(length).saturating_mul(self.weight(item)?)
            }
            ("pad", [_, length, _]) => count(length),
            ("replace", [text, sought, substitute]) => {
                let found = match (text.as_immutable_string_ref(), sought.to_string()) {
                    (Ok(text), sought) => text.matches(sought.as_str()).count(),
                    (Err(_), _) => 0,
                };
                found.saturating_mul(bytes(substitute))
            }
            _ => 0,
        })
    }
}
