//! The connectors that hold capacity on a cloud with no pool.

use anyhow::Result;

use super::Ready;
use crate::connect::settings::Settings;

#[derive(clap::Subcommand)]
pub(super) enum Connector {}

impl Connector {
    pub(super) async fn prepare(self, _: Settings) -> Result<Ready> {
        match self {}
    }
}
