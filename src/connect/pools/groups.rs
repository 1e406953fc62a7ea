//! What changes the size of a pool's groups: a hook, or a cloud's own API.

use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;

use crate::connect::commands::Setting;
use crate::core::name::{Name, Text};
use crate::core::record::Command;

/// A change of one group's size to `command.to`. Machines go by the cloud's names for them.
pub(crate) struct Resize<'a> {
    pub(crate) command: &'a Command,
    /// Those of the command's nodes that are still to go.
    pub(crate) nodes: Vec<Text>,
    /// The machines to delete: those of `nodes`, which have been drained.
    pub(crate) machines: Vec<String>,
    /// How many machines that were ordered, and have not joined the platform, are no longer wanted.
    pub(crate) withdraw: u32,
    /// With a withdrawal, the machines that have joined. None of them may be taken for it.
    pub(crate) keep: Vec<String>,
}

/// The groups of one pool. Each is named as its target is: `<pool>/<group>`.
pub(crate) trait NodeGroups: Send + Sync {
    /// How often to read a group's size. `None` where there is no way to.
    fn poll_every(&self) -> Option<Duration>;

    /// The size that the group is set to, with the machines that are still to come.
    fn size<'a>(&'a self, group: &'a Name) -> BoxFuture<'a, Result<Option<Setting>>>;

    /// It may be asked twice for one change, after a restart.
    fn resize<'a>(&'a self, change: &'a Resize<'a>) -> BoxFuture<'a, Result<()>>;
}
