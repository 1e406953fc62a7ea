//! The payload of an override.

use serde::{Deserialize, Serialize};

use crate::core::name::Name;
use crate::core::number::Count;
use crate::core::problem::Problem;
use crate::core::time::{Span, Timestamp};

/// `override.<target>`: an operator's word, which outranks the policy.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Override {
    pub min: Option<Count>,
    pub max: Option<Count>,
    pub count: Option<Count>,
    /// `false` alone lifts the override like `null`, and can say who did it and why.
    pub pause: Option<bool>,
    /// Plans it for this time, from which `for` then runs.
    pub from: Option<Timestamp>,
    /// Cancels the override that is planned `from` that time, or with no `from` every planned one.
    pub cancel: Option<bool>,
    #[serde(rename = "for")]
    pub lasts: Option<Span>,
    pub until: Option<Timestamp>,
    pub reason: Option<String>,
    pub by: Option<String>,
}

impl Override {
    pub fn pauses(&self) -> bool {
        self.pause == Some(true)
    }

    pub fn cancels(&self) -> bool {
        self.cancel == Some(true)
    }

    /// `None` where it only lifts the last one.
    pub(super) fn validated(self, target: &Name) -> Result<Option<Self>, Problem> {
        let sets_count = self.min.or(self.max).or(self.count).is_some();
        if target.as_str() == Name::ALL && sets_count {
            return Err(Problem::new("`_all` can only be paused"));
        }
        if let (Some(Count(min)), Some(Count(max))) = (self.min, self.max) {
            Problem::unless(min <= max, "min", format_args!("{min} is above max {max}"))?;
        }
        Problem::unless(
            self.lasts.is_none() || self.until.is_none(),
            "for",
            "and `until` cannot both be given",
        )?;
        let lasts = self.from.zip(self.until).is_none_or(|(from, until)| from < until);
        Problem::unless(lasts, "until", "is not later than `from`")?;
        Problem::unless(
            self.from != Some(Timestamp::NEVER),
            "from",
            "is past the year 9999; is it in milliseconds?",
        )?;
        if self.cancels() {
            Problem::unless(
                !sets_count && !self.pauses(),
                "cancel",
                "cannot go with `min`, `max`, `count` or `pause`",
            )?;
            return Ok(Some(self));
        }
        match self.pause {
            Some(false) if !sets_count && self.from.is_some() => Err(Problem::at(
                "from",
                "cannot put off a resume: give the pause an `until`, or `cancel` a planned one",
            )),
            None if !sets_count => Err(Problem::new("an override needs `min`, `max`, `count` or `pause`")),
            Some(false) if !sets_count => Ok(None),
            _ => Ok(Some(self)),
        }
    }
}
