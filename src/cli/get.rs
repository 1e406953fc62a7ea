//! `evenkeel get`.

use std::io::{self, Write};

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::flags::{Database, Past};
use super::output::{self, cell, printable};
use super::{BadInput, changing, runtime};
use crate::core::name::{Name, Text};
use crate::query::{Unknown, Version, View, policy_change};

/// Print policies as YAML that `apply` takes back
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel get web
  evenkeel get --owner shop > shop.yaml
  evenkeel get web --versions
  evenkeel get web --at 2h --json")]
#[command(group = clap::ArgGroup::new("past").requires("targets"))]
pub(crate) struct Args {
    /// Services or pools [default: all]
    #[arg(value_name = "TARGET")]
    targets: Vec<Name>,
    /// Only this owner's
    #[arg(long, value_name = "NAME", value_parser = changing::owner, conflicts_with = "targets")]
    owner: Option<Text>,
    /// Every policy, which is the default
    #[arg(long, conflicts_with_all = ["targets", "owner"])]
    all: bool,
    /// As it was at this time, or this long ago
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, group = "past")]
    at: Option<Past>,
    /// The version with this ID
    #[arg(long, value_name = "ID", group = "past")]
    version: Option<i64>,
    /// List the versions, with who changed what
    #[arg(long, group = "past")]
    versions: bool,
    #[command(flatten)]
    database: Database,
}

pub(crate) fn run(args: Args) -> Result<()> {
    let found = runtime::block_on(async {
        let mut view = View::of(&args.database.connect().await?).await?;
        find(&args, &mut view).await
    })?;
    match () {
        () if args.database.json => output::json(&found),
        () if args.versions => list(&found),
        () => {
            if found.is_empty() {
                output::warn(
                    args.owner.map_or("there is no policy".into(), |owner| format!("{owner} owns no policy")),
                );
            }
            let documents: Vec<String> = found.iter().map(document).try_collect()?;
            Ok(write!(io::stdout(), "{}", documents.join("---\n"))?)
        }
    }
}

async fn find(args: &Args, view: &mut View) -> Result<Vec<Version>> {
    if args.targets.is_empty() {
        return view.policies(&[], args.owner.as_ref()).await;
    }
    if args.at.is_some() || args.version.is_some() || args.versions {
        for name in &args.targets {
            view.must_have_own_name(name).await?;
        }
    }
    if let Some(at) = args.at {
        let (time, mut found) = (at.no_later_than(view.now).map_err(BadInput)?, Vec::new());
        for name in args.targets.iter().unique() {
            let missing = || Unknown(format!("{name} had no policy at {}", time.whole_seconds()));
            found.push(view.version_at(name, time).await?.ok_or_else(missing)?);
        }
        return Ok(found);
    }
    match (&args.targets[..], args.version, args.versions) {
        (names, None, false) => view.named_policies(names).await,
        ([name], Some(id), _) => Ok(vec![view.version(name, id).await?]),
        ([name], None, true) => view.versions(name).await,
        _ => Err(BadInput("versions are those of one target: name only one".into()).into()),
    }
}

fn document(found: &Version) -> Result<String> {
    let version = found.version.map(|id| format!("version {id}"));
    let time = found.changed_at.map(|time| format!("changed {}", time.whole_seconds()));
    let words =
        version.into_iter().chain(time).chain([found.byline.words()]).filter(|words| !words.is_empty());
    // YAML 1.1 ends a comment at these too.
    let comment = printable(words.format(", "))
        .replace(['\u{2028}', '\u{2029}', '\u{feff}', '\u{fffe}', '\u{ffff}'], " ");
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let yaml = serde_saphyr::to_string_with_options(&found.policy, options)?;
    Ok(if comment.is_empty() { yaml } else { format!("# {comment}\n{yaml}") })
}

fn list(versions: &[Version]) -> Result<()> {
    if versions.is_empty() {
        return Ok(writeln!(io::stdout(), "It has never had a policy.")?);
    }
    let policies = versions.iter().map(|row| row.policy.as_ref().unwrap_or(&Value::Null));
    let changes =
        [&Value::Null].into_iter().chain(policies).tuple_windows().map(|(old, new)| policy_change(old, new));
    let rows = versions.iter().zip(changes).map(|(row, change)| {
        let text = |text: &Option<Text>| cell(text.as_deref().unwrap_or("-"));
        let reason = row.byline.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        vec![
            cell(row.version.unwrap_or_default()),
            cell(row.changed_at.unwrap_or_default().whole_seconds()),
            text(&row.byline.author),
            text(&row.byline.revision),
            text(&row.byline.owner),
            cell(change + reason.as_str()),
        ]
    });
    Ok(output::table(
        &mut anstream::stdout().lock(),
        &["ID", "TIME", "BY", "REVISION", "OWNER", "CHANGE"],
        rows,
    )?)
}
