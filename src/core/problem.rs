//! What is wrong with a document, and at which field.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

/// One level of the way to a field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Field(String),
    Index(usize),
}

impl From<&str> for Key {
    fn from(field: &str) -> Self {
        Self::Field(field.into())
    }
}

impl From<usize> for Key {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub path: Vec<Key>,
    pub message: String,
}

impl Problem {
    pub fn new(message: impl Into<String>) -> Self {
        Self { path: Vec::new(), message: message.into() }
    }

    pub fn at(key: impl Into<Key>, message: impl Into<String>) -> Self {
        Self::new(message).under(key)
    }

    /// The same problem, seen from the value that holds this one at `key`.
    pub fn under(mut self, key: impl Into<Key>) -> Self {
        self.path.insert(0, key.into());
        self
    }

    /// Fails with `message` at `key` unless `holds`.
    pub fn unless(holds: bool, key: impl Into<Key>, message: impl fmt::Display) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::at(key, message.to_string())) }
    }
}

/// Reads `value` as a `T`, or says which field is wrong.
pub fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(value).map_err(Problem::from)
}

impl From<serde_path_to_error::Error<serde_json::Error>> for Problem {
    fn from(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        let keys = error.path().iter().filter_map(|segment| match segment {
            Segment::Seq { index } => Some(Key::Index(*index)),
            Segment::Map { key } | Segment::Enum { variant: key } => Some(key.as_str().into()),
            Segment::Unknown => None,
        });
        Self { path: keys.collect(), message: with_suggestion(error.inner().to_string()) }
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing is quadratic, and no name is longer than this.
    let word: String = word.chars().take(super::limits::NAME_BYTES).flat_map(char::to_lowercase).collect();
    let likeness = |known: &str| match strsim::jaro_winkler(&word, known) {
        // That measure is harsh on short words, where one slip is most of the word.
        score if strsim::osa_distance(&word, known) == 1 => score.max(0.9),
        score => score,
    };
    let scored = candidates.into_iter().map(|known| (likeness(&known.to_lowercase()), known));
    scored.filter(|(score, _)| *score >= 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, known)| known)
}

/// Serde says "unknown field `x`, expected one of `a`, `b`": the names are between the backticks.
fn with_suggestion(message: String) -> String {
    if message.ends_with("expected map with a single key") {
        return "expected one kind with its settings indented under it, such as `total: {metric: rps}`"
            .into();
    }
    let Some((unknown, expected)) =
        message.split_once(", expected").filter(|_| message.starts_with("unknown "))
    else {
        return message;
    };
    let word = unknown.split('`').nth(1).unwrap_or_default();
    let unknown = unknown.replacen("unknown variant", "unknown value", 1);
    match closest(word, expected.split('`').skip(1).step_by(2)) {
        Some(known) => format!("{unknown}: did you mean `{known}`?"),
        None => format!("{unknown}, expected{expected}"),
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, key) in self.path.iter().enumerate() {
            match key {
                Key::Field(field) if depth == 0 => f.write_str(field)?,
                Key::Field(field) => write!(f, ".{field}")?,
                Key::Index(index) => write!(f, "[{index}]")?,
            }
        }
        write!(f, "{}{}", if self.path.is_empty() { "" } else { ": " }, self.message)
    }
}

impl std::error::Error for Problem {}
