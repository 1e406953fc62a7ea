//! YAML (and so JSON) documents as plain values, with the way back from a field to its line.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, Spanned, UserMessageFormatter};

use super::BadFile;
use crate::core::problem::{Key, Problem};

/// Room for the policies of a few hundred thousand targets.
pub const YAML_BYTES: u64 = 64 << 20;

#[derive(Debug)]
pub struct Documents {
    path: PathBuf,
    text: String,
    pub values: Vec<Value>,
}

impl Documents {
    pub fn read(path: &Path) -> Result<Self, BadFile> {
        Self::parse(path, super::read_text(path, YAML_BYTES)?)
    }

    pub fn parse(path: &Path, text: String) -> Result<Self, BadFile> {
        let values = documents(&text).map_err(|error| {
            let line = error.location().map(|location| location.line());
            let mut message = error.render_with_formatter(&UserMessageFormatter);
            // It looks like a space, comes with text copied from a page, and breaks the next line.
            let mut before = text.lines().take(line.unwrap_or(0) as usize);
            if let Some(index) = before.position(|line| line.contains('\u{a0}')) {
                message += &format!(
                    "; line {} has a no-break space, which YAML does not take for a space",
                    index + 1
                );
            }
            BadFile::new(path, line, message)
        })?;
        Ok(Self { path: path.into(), text, values })
    }

    /// Visits each document, or each item of a document that is a list.
    pub fn each_item(&self, mut visit: impl FnMut(&Value) -> Result<(), Problem>) -> Result<(), BadFile> {
        self.values.iter().enumerate().try_for_each(|(document, value)| {
            let visited = match value {
                Value::Array(items) => {
                    let mut items = items.iter().enumerate();
                    items.try_for_each(|(index, item)| visit(item).map_err(|problem| problem.under(index)))
                }
                item => visit(item),
            };
            visited.map_err(|problem| self.locate(document, &problem))
        })
    }

    /// Gives a problem in a document its file and line.
    pub fn locate(&self, document: usize, problem: &Problem) -> BadFile {
        let outlines = documents::<Spanned<Outline>>(&self.text).unwrap_or_default();
        let line = outlines
            .get(document)
            .map(|top| top.value.line_of(&problem.path).unwrap_or(top.referenced.line()));
        BadFile::new(&self.path, line, problem)
    }
}

fn documents<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, serde_saphyr::Error> {
    // Aliases may repeat content, but never to many times the size of the file.
    let room = text.len() * 4 + 100_000;
    let budget = serde_saphyr::budget! {
        max_documents: room, max_events: room, max_nodes: room, max_aliases: room, max_merge_keys: room,
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        with_snippet: false,
        // `no` and `on` are names here, not truth values.
        strict_booleans: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
    };
    serde_saphyr::from_multiple_with_options(text, options)
}

/// A document's keys and their lines. It is built only once there is a problem to place.
#[derive(Default)]
struct Outline(Vec<(Key, u64, Outline)>);

impl Outline {
    /// The line of the deepest part of `path` that exists.
    fn line_of(&self, path: &[Key]) -> Option<u64> {
        let (first, rest) = path.split_first()?;
        let (_, line, inner) = self.0.iter().find(|(key, ..)| key == first)?;
        inner.line_of(rest).or(Some(*line))
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($visit:ident($($value:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    leaves!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.0.push((Key::Index(self.0.len()), item.referenced.line(), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = fields.next_entry::<Spanned<String>, Self>()? {
            self.0.push((Key::Field(key.value), key.referenced.line(), inner));
        }
        Ok(self)
    }
}
