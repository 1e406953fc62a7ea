//! Flags that the everyday commands share.

use crate::bus::ClusterArg;
pub(crate) use crate::query::Past;
use crate::store::{self, Store};

/// For the commands that need only Postgres.
#[derive(Debug, clap::Args)]
pub(crate) struct Database {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    postgres: store::Settings,
    #[command(flatten)]
    cluster: ClusterArg,
}

impl Database {
    pub(crate) async fn connect(&self) -> anyhow::Result<Store> {
        self.postgres.connect(&self.cluster.name).await
    }
}
