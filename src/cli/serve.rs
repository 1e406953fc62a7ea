//! `evenkeel serve`.

use super::runtime::{self, Logging};
use crate::{server, web};

/// Run the autoscaler: as a cluster's writer, or as a standby for it
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  DATABASE_URL=postgres://evenkeel@localhost/evenkeel NATS_URL=nats://localhost:4222 evenkeel serve
  evenkeel serve --cluster eu-west --replicas 3 --keep-metrics 30d")]
pub(crate) struct Args {
    #[command(flatten)]
    logging: Logging,
    #[command(flatten)]
    options: server::Options,
    #[command(flatten)]
    web: web::Options,
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    args.logging.start();
    let pages = |server: &server::Server| web::router(server, args.web);
    runtime::block_on(async { server::serve(args.options, pages, runtime::shutdown_on_signal()?).await })
}
