//! The back ends that reach a cloud with no script. They read the tags and annotations that
//! cluster-autoscaler does.

#[cfg_attr(not(feature = "aws"), allow(dead_code))]
pub(crate) mod auto_scaling;
pub(crate) mod cluster_api;
pub(crate) mod placeholders;

use serde_json::Value;

use super::legal_text;
use super::pools::groups::Template;
use super::quantity::amount_of;

/// A list's items. Anything else has none.
pub(crate) fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// Empty for anything but text.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A number, or the text of one, as XML and annotations have it.
fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number| number.is_finite())
}

fn count(value: &Value) -> Option<u32> {
    number(value).filter(|number| *number >= 0.0 && number.fract() == 0.0).map(|number| number as u32)
}

/// What is set later replaces what was set before. What cannot be read is named in a note.
impl Template {
    fn set_amount(&mut self, resource: &str, amount: f64) {
        let known = self.resources.iter().map(|(name, amount)| (name.clone(), amount));
        self.resources = known.chain([(legal_text(resource), amount)]).collect();
    }

    fn set_quantity(&mut self, resource: &str, quantity: &str) {
        match amount_of(resource, quantity.trim()) {
            Some(amount) => self.set_amount(resource, amount),
            None => self.notes.push(format!("{quantity:?} is no amount of {resource}, and is left out")),
        }
    }

    fn set_label(&mut self, key: &str, value: &str) {
        self.labels.insert(legal_text(key), legal_text(value));
    }

    /// In kubectl's spelling.
    fn set_taint(&mut self, written: &str) {
        match written.parse::<crate::core::constraints::Taint>() {
            Ok(taint) => {
                self.taints.retain(|known| (&known.key, known.effect) != (&taint.key, taint.effect));
                self.taints.push(taint);
            }
            Err(cause) => self.notes.push(format!("a taint is left out: {cause}")),
        }
    }
}
