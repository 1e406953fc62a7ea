//! Publishing policies under an owner. The writer refuses one that would replace a person's.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::objects::Family;
use crate::bus::{Brief, Bus};
use crate::connect::short_text;
use crate::core::input::{Authorship, TakeOver};
use crate::core::name::Name;
use crate::core::policy::{Mode, Policy};

pub(super) const SHADOW: &str = "kubernetes/shadow";
pub(super) const RESOURCES: &str = "kubernetes/resources";
const POOLS: &str = "kubernetes/pools";
/// Each owner, and the objects that its policies come from.
pub(super) const OWNERS: [(&str, &[Family]); 3] = [
    (SHADOW, &[Family::Hpa, Family::ScaledObject]),
    (RESOURCES, &[Family::ScalingPolicy]),
    (POOLS, &[Family::NodePoolPolicy]),
];
const PUBLISH_WITHIN: Duration = Duration::from_secs(5);

pub(super) fn owner_of(family: Family) -> &'static str {
    match family {
        Family::Hpa | Family::ScaledObject => SHADOW,
        Family::ScalingPolicy => RESOURCES,
        Family::NodePoolPolicy => POOLS,
    }
}

/// Why the name is not the operator's to use, if it is not.
pub(super) fn held_by_another(brief: &Brief) -> Option<String> {
    let (name, is_ours) =
        (&brief.target, OWNERS.iter().any(|(owner, _)| brief.owner.as_deref() == Some(owner)));
    match &brief.pool {
        Some(pool) => Some(format!("{name} is a group of the pool {pool}")),
        None if brief.policy.is_some() && !is_ours => Some(format!(
            "someone else has applied a policy for {name}: `evenkeel delete {name}` gives up the name"
        )),
        None => None,
    }
}

pub(super) fn mode_of(policy: &Value) -> Mode {
    serde_json::from_value(policy["mode"].clone()).unwrap_or_default()
}

pub(super) fn in_mode(policy: &Value, mode: Mode) -> Value {
    let mut policy = policy.clone();
    policy["mode"] = json!(mode);
    policy
}

/// Whether the writer has this policy from this owner, in any mode.
pub(super) fn is_stored(brief: &Brief, policy: &Value, owner: &str) -> bool {
    // The writer keeps it with its defaults filled in.
    let whole =
        |policy: &Value| Policy::from_value(&in_mode(policy, Mode::Shadow)).ok().map(|policy| json!(policy));
    brief.owner.as_deref() == Some(owner)
        && brief.policy.as_ref().is_some_and(|stored| whole(stored) == whole(policy))
}

pub(super) fn authorship(owner: &str, by: &str, replaces: Option<&str>) -> Authorship {
    let take_over = TakeOver::Only(replaces.into_iter().map(short_text).collect());
    Authorship {
        by: Some(short_text(by)),
        owner: Some(short_text(owner)),
        take_over,
        ..Authorship::default()
    }
}

/// Not by way of the link's queue, in which a policy could wait until it is no longer meant.
pub(super) async fn publish(bus: &Bus, name: &Name, payload: String) -> Result<()> {
    let sent = tokio::time::timeout(PUBLISH_WITHIN, bus.publish(&format!("policy.{name}"), payload)).await;
    sent.context("NATS did not take the policy")?
}

pub(super) async fn delete(bus: &Bus, name: &Name, owner: &str) -> Result<()> {
    tracing::info!("{name}: its policy is deleted, since its object has gone");
    publish(bus, name, authorship(owner, "the Kubernetes connector", None).deletion_payload()).await
}
