//! AWS Auto Scaling groups: as the groups of a pool, and as targets of their own.
//!
//! Replies are read as JSON with the names that AWS's command line prints, so that `import` can
//! take its output with the same code.

#[cfg(feature = "aws")]
mod client;
pub(crate) mod group;
#[cfg(feature = "aws")]
mod pool;
#[cfg(feature = "aws")]
mod query;
#[cfg(feature = "aws")]
pub(crate) mod targets;
pub(crate) mod template;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;

use crate::connect::access::{Access, Secret};
use crate::connect::pools::groups::NodeGroups;
use crate::core::name::Name;
use crate::core::time::Span;

const EVERY: Span = Span::seconds(5);
#[cfg(not(feature = "aws"))]
pub(crate) const UNBUILT: &str = "this evenkeel was built without the feature `aws`";

/// A pool's `aws`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    /// Each is `key` or `key=value`. The pool has the groups that have all of them.
    tags: Vec<String>,
    /// The names of further groups.
    groups: Vec<String>,
    region: Option<Secret>,
    url: Option<Secret>,
    access: Access,
    every: Option<Span>,
}

/// The section `aws`.
#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct TargetSettings {
    /// Each target, and the name of its group.
    pub(crate) targets: BTreeMap<Name, String>,
    pub(crate) region: Option<Secret>,
    url: Option<Secret>,
    access: Access,
    every: Option<Span>,
}

impl Settings {
    pub(crate) fn back_end(&self) -> Result<Box<dyn NodeGroups>> {
        #[cfg(feature = "aws")]
        return Ok(Box::new(pool::AutoScaling::new(self)?));
        #[cfg(not(feature = "aws"))]
        anyhow::bail!(UNBUILT)
    }
}
