//! What `import` prints.

use std::path::Path;

use serde_json::{Value, json};

use super::{Imported, Report, Resource};
use crate::files::BadFile;
use crate::operator::SCALING_POLICY;

impl Report {
    /// Puts each policy's resource in its place, and refuses those that have none.
    pub(crate) fn use_resources(&mut self) {
        for imported in std::mem::take(&mut self.imported) {
            match imported.resource.clone() {
                Some(Resource { object, notes }) => {
                    // A pool's nodes and its cloud stay in the settings.
                    let settings =
                        if object["kind"] == SCALING_POLICY { json!({}) } else { imported.settings };
                    self.imported.push(Imported { policy: object, notes, settings, ..imported });
                }
                None => self.refused.push(BadFile::new(
                    Path::new(&imported.origin),
                    None,
                    "only an HPA, a ScaledObject or a pool can become a resource",
                )),
            }
        }
    }

    /// A policy file, with each policy's notes in comments above it.
    pub fn policies(&self) -> anyhow::Result<String> {
        let documents = self.imported.iter().map(|imported| {
            let notes = imported.notes.iter().map(|note| comment(&format!("note: {note}")));
            let heading = comment(&format!("From {}", imported.origin)) + notes.collect::<String>().as_str();
            Ok(heading + yaml(&imported.policy)?.as_str())
        });
        Ok(documents.collect::<anyhow::Result<Vec<_>>>()?.join("---\n"))
    }

    /// The settings file of the connectors that the policies need.
    pub fn settings(&self) -> anyhow::Result<String> {
        let mut all = json!({});
        self.imported.iter().for_each(|imported| merge(&mut all, imported.settings.clone()));
        yaml(&all)
    }

    /// The settings as comments, to follow the policies. Empty where none are needed.
    pub fn commented_settings(&self) -> anyhow::Result<String> {
        if self.imported.iter().all(|imported| imported.settings == json!({})) {
            return Ok(String::new());
        }
        let heading = "\n# Settings for `evenkeel connect`. `import --settings FILE` saves them.\n#\n";
        Ok(heading.to_owned() + self.settings()?.lines().map(comment).collect::<String>().as_str())
    }
}

pub(crate) fn yaml(value: &Value) -> anyhow::Result<String> {
    // A folded query is harder to read and to search for than a long line.
    Ok(serde_saphyr::to_string_with_options(
        value,
        serde_saphyr::ser_options! { prefer_block_scalars: false },
    )?)
}

/// One line whatever `text` holds, so that nothing from a file can end the comment.
fn comment(text: &str) -> String {
    let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}'..='\u{ffff}');
    format!("# {}\n", text.replace(breaks, " "))
}

/// Joins mappings key by key, and lists end to end.
pub(crate) fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(more)) => into.extend(more),
        (into, more) => *into = more,
    }
}
