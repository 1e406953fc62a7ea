//! What `--tune` advises. A setting is chosen on the earlier part of the period, and judged on the later.

use serde::Serialize;
use serde_json::Value;

use super::{Run, Score};
use crate::plot::short;

/// Figures that differ by less than this share are the same: runs add up their floats in different orders.
const SAME: f64 = 1e-4;
/// A smaller gain is not worth a change of policy.
const LEAST_GAIN: f64 = 0.01;
/// How much the other figure may slip on the held-out part: chance alone moves it so far.
const HELD_OUT_SLACK: f64 = 0.05;
/// Nobody would tell smaller shortfalls, or waits in seconds, apart.
const LEAST_SHORTFALL: f64 = 1e-5;
const LEAST_WAIT: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Aim {
    /// The least cost, with no more harm.
    Cheaper,
    /// The least harm, at no more cost.
    Safer,
}

#[derive(Debug, Serialize)]
pub struct Advice {
    pub aim: Aim,
    pub setting: String,
    /// Whether it still gains on the held-out part. If not, it is not advised.
    pub holds: bool,
    /// The share that it gains on the part that it was chosen on.
    pub tuned_gain: f64,
    /// The figures of the held-out part: with this setting, and with the policy as it is.
    pub held_out: Score,
    pub unchanged: Score,
    pub policy: Value,
    /// Its score over the whole period, as the curves have it.
    #[serde(skip)]
    pub whole: Score,
}

impl Aim {
    /// The figure to lower, and the one to keep.
    fn figures(self, score: &Score) -> (f64, f64) {
        let harm = score.harm().max(if score.wait.is_some() { LEAST_WAIT } else { LEAST_SHORTFALL });
        match self {
            Self::Cheaper => (score.cost, harm),
            Self::Safer => (harm, score.cost),
        }
    }

    /// The share that `new` gains, if that is worth having and the other figure slips by at most `slack`.
    fn gain(self, new: &Score, old: &Score, slack: f64) -> Option<f64> {
        let ((new, new_other), (old, old_other)) = (self.figures(new), self.figures(old));
        Some(1.0 - new / old).filter(|gain| *gain >= LEAST_GAIN && new_other <= old_other * (1.0 + slack))
    }
}

impl Advice {
    /// The best of the `swept` runs for each aim. `policies` are theirs, in the same order.
    pub fn choose<'a, P: Serialize + 'a>(
        ours: &Run,
        swept: &[Run],
        policies: impl Iterator<Item = &'a P> + Clone,
    ) -> Vec<Self> {
        let best = |aim: Aim| {
            let gains = swept.iter().zip(policies.clone()).filter_map(|(run, policy)| {
                Some((aim.gain(run.score.earlier(), ours.score.earlier(), SAME)?, run, policy))
            });
            let other = |run: &Run| aim.figures(run.score.earlier()).1;
            let (tuned_gain, run, policy) =
                gains.min_by(|a, b| b.0.total_cmp(&a.0).then(other(a.1).total_cmp(&other(b.1))))?;
            let (held_out, unchanged) = (run.score.later().clone(), ours.score.later().clone());
            let holds = aim.gain(&held_out, &unchanged, HELD_OUT_SLACK).is_some();
            let (setting, policy, whole) = (run.setting.clone(), as_written(policy), run.score.clone());
            Some(Self { aim, setting, holds, tuned_gain, held_out, unchanged, policy, whole })
        };
        let mut advice: Vec<_> = [Aim::Cheaper, Aim::Safer].into_iter().filter_map(best).collect();
        // One setting may be the best for both aims.
        if let [cheaper, safer] = advice.as_slice()
            && cheaper.setting == safer.setting
        {
            advice.remove(usize::from(cheaper.holds || !safer.holds));
        }
        advice
    }

    pub(super) fn sentence(&self, harm: &str) -> String {
        let (new, old) = (&self.held_out, &self.unchanged);
        let cost = format!("{} cost", compared(new.cost, old.cost));
        let harms = format!("{} {harm}", compared(new.harm(), old.harm()));
        let (name, gained) = match self.aim {
            Aim::Cheaper => ("Cheaper", "cost"),
            Aim::Safer => ("Safer", harm),
        };
        match self.holds {
            true => format!("{name}: {}. On the held-out part it has {cost} and {harms}.", self.setting),
            false => format!(
                "Not advised: {}. It had {}% less {gained} where it was chosen, but {cost} and {harms} on the held-out part.",
                self.setting,
                short(self.tuned_gain * 100.0)
            ),
        }
    }
}

/// Such as "13% less".
fn compared(new: f64, old: f64) -> String {
    match new / old - 1.0 {
        change if change.is_nan() || change.abs() < LEAST_GAIN / 10.0 => "the same".into(),
        change if change.is_infinite() => "more".into(),
        change => format!("{}% {}", short(change.abs() * 100.0), if change < 0.0 { "less" } else { "more" }),
    }
}

/// A policy as a person would write it: without the fields that are not set, and with no `.0`.
pub(crate) fn as_written(policy: &impl Serialize) -> Value {
    fn trim(value: &mut Value) {
        match value {
            Value::Object(fields) => fields.retain(|_, field| {
                trim(field);
                !field.is_null() && field.as_object().is_none_or(|inner| !inner.is_empty())
            }),
            Value::Array(items) => items.iter_mut().for_each(trim),
            other => {
                if let Some(whole) = other.as_f64().filter(|number| *number == f64::from(*number as i32)) {
                    *other = (whole as i32).into();
                }
            }
        }
    }
    let mut value = serde_json::to_value(policy).expect("a policy is plain data");
    trim(&mut value);
    value
}

pub(crate) fn yaml(policy: &Value) -> String {
    serde_saphyr::to_string(policy).expect("JSON can be written as YAML")
}
