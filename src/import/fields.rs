//! A mapping that is emptied as it is read, so that nothing in it can be dropped in silence.

use std::str::FromStr;

use serde_json::{Map, Value};

use super::draft::Draft;
use crate::core::number::{Count, Measure};
use crate::core::time::Span;

/// The key of an object that stands for an HCL expression whose value is not known.
pub(crate) const UNRESOLVED: &str = "$unresolved";

#[derive(Debug, Default)]
pub(crate) struct Fields {
    /// The way here, with a dot at its end unless it is empty.
    path: String,
    left: Map<String, Value>,
}

impl Fields {
    /// Takes a mapping, nothing, or a list of one mapping: which is how Nomad writes a block.
    pub(crate) fn new(path: &str, value: Value) -> Result<Self, String> {
        let left = match value {
            Value::Null => Map::new(),
            Value::Object(map) if !map.contains_key(UNRESOLVED) => map,
            Value::Array(mut items) if items.len() <= 1 => {
                return Self::new(path, items.pop().unwrap_or_default());
            }
            Value::Array(_) => return Err(format!("{path}: there may be only one")),
            _ => return Err(format!("{path}: expected a block or a mapping")),
        };
        Ok(Self { path: if path.is_empty() { String::new() } else { format!("{path}.") }, left })
    }

    pub(crate) fn path_of(&self, key: &str) -> String {
        format!("{}{key}", self.path)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.left.get(key).is_some_and(|value| !value.is_null())
    }

    /// Nomad's API capitalises the keys that HCL does not, so case is ignored.
    pub(crate) fn take(&mut self, key: &str) -> Option<Value> {
        let written = self.left.keys().find(|written| written.eq_ignore_ascii_case(key))?.clone();
        self.left.shift_remove(&written).filter(|value| !value.is_null())
    }

    /// Drops fields that have no bearing on scaling.
    pub(crate) fn skip(&mut self, keys: &[&str]) {
        keys.iter().for_each(|key| drop(self.take(key)));
    }

    /// The first key that is left and starts with `prefix`.
    pub(crate) fn key_starting(&self, prefix: &str) -> Option<String> {
        self.left.keys().find(|key| key.starts_with(prefix)).cloned()
    }

    pub(crate) fn block(&mut self, key: &str) -> Result<Self, String> {
        Self::new(&self.path_of(key), self.take(key).unwrap_or_default())
    }

    pub(crate) fn list(&mut self, key: &str) -> Result<Vec<Self>, String> {
        let path = self.path_of(key);
        match self.take(key) {
            None => Ok(Vec::new()),
            Some(Value::Array(items)) => {
                let items = items.into_iter().enumerate();
                items.map(|(index, item)| Self::new(&format!("{path}[{index}]"), item)).collect()
            }
            Some(_) => Err(format!("{path}: expected a list")),
        }
    }

    /// Blocks with a label, such as `check "cpu" {…}`.
    pub(crate) fn labelled(&mut self, key: &str) -> Result<Vec<(String, Self)>, String> {
        let (path, mut blocks) = (self.path_of(key), Vec::new());
        for holder in one_or_many(self.take(key).unwrap_or_default()) {
            for (label, bodies) in Self::new(&path, holder)?.left {
                for body in one_or_many(bodies) {
                    blocks.push((label.clone(), Self::new(&format!("{path}[{label}]"), body)?));
                }
            }
        }
        Ok(blocks)
    }

    /// Any scalar, as text.
    pub(crate) fn text(&mut self, key: &str) -> Result<Option<String>, String> {
        let Some(value) = self.take(key) else { return Ok(None) };
        match (&value, value[UNRESOLVED].as_str()) {
            (Value::String(text), _) => Ok(Some(text.clone()).filter(|text| !text.trim().is_empty())),
            (Value::Number(_) | Value::Bool(_), _) => Ok(Some(value.to_string())),
            (_, Some(why)) => Err(format!("{}: {why}: write the value in its place", self.path_of(key))),
            _ => Err(format!("{}: expected a single value", self.path_of(key))),
        }
    }

    pub(crate) fn required(&mut self, key: &str) -> Result<String, String> {
        self.text(key)?.ok_or_else(|| self.missing(key))
    }

    pub(crate) fn missing(&self, key: &str) -> String {
        format!("{} is missing", self.path_of(key))
    }

    pub(crate) fn parsed<T: FromStr<Err: ToString>>(&mut self, key: &str) -> Result<Option<T>, String> {
        let parsed = self.text(key)?.map(|text| text.trim().parse::<T>()).transpose();
        parsed.map_err(|error| format!("{}: {}", self.path_of(key), error.to_string()))
    }

    pub(crate) fn number(&mut self, key: &str) -> Result<Option<f64>, String> {
        Ok(self.parsed::<Measure>(key)?.map(|number| number.0))
    }

    pub(crate) fn count(&mut self, key: &str) -> Result<Option<u32>, String> {
        Ok(self.parsed::<Count>(key)?.map(|count| count.0))
    }

    pub(crate) fn seconds(&mut self, key: &str) -> Result<Option<Span>, String> {
        Ok(self.count(key)?.map(|seconds| Span::seconds(seconds.into())))
    }

    /// Names what was not read. Values are left out, as one might be a secret.
    pub(crate) fn close(self, draft: &mut Draft) {
        let left = self.left.iter().filter(|(_, value)| !value.is_null());
        let names: Vec<_> = left.map(|(key, _)| self.path_of(key)).collect();
        if !names.is_empty() {
            draft.note(format!("not carried over: {}", names.join(", ")));
        }
    }
}

pub(crate) fn one_or_many(value: Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        one => vec![one],
    }
}
