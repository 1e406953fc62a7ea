//! `evenkeel pause`, `resume` and `override`: an operator's word, with who, why and until when.

use std::io::{self, Write};

use anyhow::Result;
use nix::unistd::{Uid, User};
use serde_json::json;

use super::output::{self, printable, warn};
use super::sending::{self, Sending};
use super::{BadInput, runtime};
use crate::core::input::Override;
use crate::core::name::Name;
use crate::core::number::Count;
use crate::core::record::Code;
use crate::core::time::{Span, Timestamp};
use crate::query::{DecisionFilter, Kind, PlannedRow, View, describe};

/// Send no commands for a target, a pool or the whole cluster
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel pause web --for 30m --reason 'database failover'
  evenkeel pause --all --reason 'region outage'

A target has one pause or override at a time: each replaces the last. Those planned with --from stand beside it.")]
pub(crate) struct Pause {
    #[command(flatten)]
    whom: Whom,
    #[command(flatten)]
    expiry: Expiry,
    #[command(flatten)]
    signature: Signature,
}

/// Lift a pause or an override
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel resume web
  evenkeel resume --all
  evenkeel resume web --from 2027-01-04T13:00:00Z")]
pub(crate) struct Resume {
    #[command(flatten)]
    whom: Whom,
    /// Cancel the one that is planned for this time, and lift nothing else
    #[arg(long, value_name = "TIME")]
    from: Option<Timestamp>,
    /// Cancel every planned one, and lift nothing else
    #[arg(long, conflicts_with = "from")]
    planned: bool,
    #[command(flatten)]
    signature: Signature,
}

/// Set a target's count or bounds by hand, whatever its policy says
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  evenkeel override web --min 20 --for 2h --reason launch
  evenkeel override batch/small --count 0 --until 2027-01-04T06:00:00Z
  evenkeel override web --min 80 --from 2027-01-04T13:00:00Z --for 2h

It acts with no debounce, cooldown or step. `evenkeel resume` lifts it. With --from, its tasks are
ordered a start-up time ahead, and `evenkeel planned` lists it.")]
#[command(group = clap::ArgGroup::new("counts").required(true).multiple(true))]
pub(crate) struct Set {
    /// A service, or a pool's group
    target: Name,
    /// The fewest tasks or nodes
    #[arg(long, value_name = "N", group = "counts")]
    min: Option<Count>,
    /// The most tasks or nodes
    #[arg(long, value_name = "N", group = "counts")]
    max: Option<Count>,
    /// Exactly this many
    #[arg(long, value_name = "N", group = "counts", conflicts_with_all = ["min", "max"])]
    count: Option<Count>,
    #[command(flatten)]
    expiry: Expiry,
    #[command(flatten)]
    signature: Signature,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Whom {
    /// A service, a pool, or a pool's group
    target: Option<Name>,
    /// The whole cluster
    #[arg(long)]
    all: bool,
}

#[derive(Debug, clap::Args)]
struct Expiry {
    /// Plan it for this time, beside any others [default: now]
    #[arg(long, value_name = "TIME")]
    from: Option<Timestamp>,
    /// For this long, such as 30m [default: until it is lifted]
    #[arg(long = "for", value_name = "DURATION", conflicts_with = "until")]
    lasts: Option<Span>,
    /// Until this time
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
}

#[derive(Debug, clap::Args)]
pub(super) struct Signature {
    /// Why, for the log
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// Who, for the log [default: your user name]
    #[arg(long, value_name = "NAME", env = "EVENKEEL_USER")]
    by: Option<String>,
    #[command(flatten)]
    pub sending: Sending,
}

impl Signature {
    pub(crate) fn by(&self) -> Option<String> {
        self.by.clone().or_else(user_name)
    }
}

impl Whom {
    fn name(&self) -> &str {
        self.target.as_deref().unwrap_or(Name::ALL)
    }
}

impl Expiry {
    fn asked(&self) -> Result<Override, BadInput> {
        let now = Timestamp::from(chrono::Utc::now());
        if self
            .lasts
            .map(|lasts| self.from.unwrap_or(now) + lasts)
            .or(self.until)
            .is_some_and(|end| end <= now)
        {
            return Err(BadInput(format!("it would be over already: it is {}", now.whole_seconds())));
        }
        Ok(Override { from: self.from, lasts: self.lasts, until: self.until, ..Override::default() })
    }
}

pub(crate) fn pause(args: Pause) -> Result<()> {
    send(args.whom.name(), Override { pause: Some(true), ..args.expiry.asked()? }, args.signature)
}

pub(crate) fn resume(args: Resume) -> Result<()> {
    if args.planned || args.from.is_some() {
        let cancel = Override { cancel: Some(true), from: args.from, ..Override::default() };
        return send(args.whom.name(), cancel, args.signature);
    }
    // `null` would lift it too, but could not say who did.
    send(args.whom.name(), Override { pause: Some(false), ..Override::default() }, args.signature)
}

pub(crate) fn set(Set { target, min, max, count, expiry, signature }: Set) -> Result<()> {
    send(&target, Override { min, max, count, ..expiry.asked()? }, signature)
}

fn send(target: &str, asked: Override, Signature { reason, by, sending }: Signature) -> Result<()> {
    let asked = Override { reason, by: by.or_else(user_name), ..asked };
    let event = sending::checked(&format!("override.{target}"), serde_json::to_string(&asked)?)?;
    let target = event.target.clone();
    runtime::block_on(async {
        let (bus, store) = (sending.bus().await?, sending.store().await);
        let store = store.inspect_err(|error| warn(format!("the name is not checked: {error:#}"))).ok();
        let (mut replaced, mut before, mut plans) = (None, 0, Vec::new());
        let is_plan = asked.from.is_some() || asked.cancels();
        if let Some(store) = &store {
            let mut view = View::of(store).await?;
            refuse_slips(&mut view, &target, &asked).await?;
            (replaced, before) =
                (view.order(&target).await?.filter(|_| !is_plan), view.health().await?.position);
            plans = view.planned(Some(&target)).await?;
            refuse_unknown_plan(&plans, &target, &asked)?;
        }
        let logged = sending::send(&bus, store.as_ref(), &[event]).await?;
        if sending.json {
            return output::json(
                &json!({"target": target, "override": asked, "replaced": replaced, "logged": logged}),
            );
        }

        let whom = if target.as_str() == Name::ALL { "The cluster" } else { &target };
        let mut lines = vec![format!("Published to {}", bus.cluster.subject(&format!("override.{target}")))];
        if let Some(store) = store.filter(|_| logged) {
            let mut view = View::of(&store).await?;
            let order = view.order(&target).await?.filter(|_| !is_plan);
            let plan_lines = plan_changes(&mut view, &target, &plans).await?;
            lines = Vec::from_iter(match (&order, &replaced) {
                (Some(order), _) => Some(format!("{whom}: {}", describe(order))),
                (None, Some(_)) => Some(format!("{whom}: resumed")),
                (None, None) => plan_lines.is_empty().then(|| format!("{whom} had no pause or override")),
            });
            lines.extend(plan_lines);
            lines.extend(consequence(&mut view, &target, order.is_some(), before).await?);
            lines
                .extend(view.health().await?.warnings().into_iter().filter(|_| target.as_str() != Name::ALL));
        }
        lines.extend(replaced.map(|order| format!("No longer in force: {}", describe(&order))));
        Ok(lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", printable(line)))?)
    })
}

/// What is planned now, after those of the plans `before` that no longer are.
async fn plan_changes(view: &mut View, target: &Name, before: &[PlannedRow]) -> Result<Vec<String>> {
    let after = view.planned(Some(target)).await?;
    let cancelled = before.iter().filter(|old| after.iter().all(|plan| plan.from != old.from));
    let cancelled = cancelled.map(|plan| format!("Cancelled: {}", super::planned::line(plan)));
    Ok(cancelled.chain(after.iter().map(|plan| format!("Planned: {}", super::planned::line(plan)))).collect())
}

/// Cancelling at a mistyped time would look like success, and leave the plan standing.
fn refuse_unknown_plan(plans: &[PlannedRow], target: &Name, asked: &Override) -> Result<(), BadInput> {
    match asked.from.filter(|from| asked.cancels() && plans.iter().all(|plan| plan.from != *from)) {
        Some(from) => {
            Err(BadInput(format!("nothing is planned from {from}: see `evenkeel planned {target}`")))
        }
        None => Ok(()),
    }
}

/// The command that it led to, or why nothing follows from it.
async fn consequence(view: &mut View, target: &Name, has_order: bool, after: i64) -> Result<Option<String>> {
    let filter = DecisionFilter {
        targets: vec![target.clone()],
        only_commands: true,
        after,
        limit: 1,
        ..DecisionFilter::default()
    };
    if let Some(command) = view.decisions(&filter).await?.pop() {
        return Ok(Some(format!("{}: {}", command.change(), command.explanation)));
    }
    let row = view.target(target).await?.unwrap_or_default();
    Ok(match (row.kind, row.hold) {
        (Kind::Unmanaged, _) if has_order && target.as_str() != Name::ALL => {
            Some("It has no policy, so this does nothing until it has one.".into())
        }
        (_, Some(Code::Paused)) if !has_order => {
            Some(format!("It is still paused: see `evenkeel explain {target}`."))
        }
        _ => None,
    })
}

/// A pause on a mistyped name, or a count for a pool, would look like success and do nothing.
async fn refuse_slips(view: &mut View, target: &Name, asked: &Override) -> Result<()> {
    if target.as_str() != Name::ALL {
        view.must_be_current(target).await?;
    }
    match view.groups(target).await?.first().filter(|_| asked.pause.is_none() && !asked.cancels()) {
        Some(group) => Err(BadInput(format!("{target} is a pool: override a group, such as {group}")).into()),
        None => Ok(()),
    }
}

fn user_name() -> Option<String> {
    std::env::var("SUDO_USER").ok().or_else(|| Some(User::from_uid(Uid::current()).ok()??.name))
}
