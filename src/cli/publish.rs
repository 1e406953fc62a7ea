//! `evenkeel publish`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use anyhow::Result;

use super::{BadInput, runtime, sending};
use crate::core::limits;
use crate::{bus, files};

/// Check one event, publish it, and wait until NATS has stored it
#[derive(Debug, clap::Args)]
#[command(after_help = r#"Examples:
  evenkeel publish metric.web.connections 64
  evenkeel publish scaling.web '{"status": "observed", "count": 12}'
  evenkeel publish inventory.web < tasks.json"#)]
pub(crate) struct Args {
    /// Such as metric.web.connections; the prefix evenkeel.<cluster>. is optional
    subject: String,
    /// JSON, or - for standard input [default: -]
    #[arg(allow_negative_numbers = true)]
    payload: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    nats: bus::Settings,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let cluster = &args.nats.cluster.name;
    let subject = args.subject.strip_prefix(&cluster.subject("")).unwrap_or(&args.subject);
    if subject.starts_with("evenkeel.") {
        return Err(BadInput(format!("{subject:?} is not in cluster {cluster}: pass --cluster")).into());
    }
    let payload = match args.payload {
        None if io::stdin().is_terminal() => {
            return Err(BadInput("give the payload after the subject, or on standard input".into()).into());
        }
        Some(payload) if payload != "-" => payload,
        _ => files::read_text(Path::new("-"), limits::INVENTORY_BYTES as u64)?,
    };
    let event = sending::checked(subject, payload)?.message;
    runtime::block_on(async { args.nats.connect().await?.publish(subject, event.payload).await })?;
    match args.json {
        true => super::output::json(&serde_json::json!({"subject": cluster.subject(subject)})),
        false => Ok(writeln!(io::stdout(), "Published to {}", cluster.subject(subject))?),
    }
}
