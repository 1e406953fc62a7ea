//! Asking a ReplicaSet to remove the pods that a command names, through their deletion cost.
//! It is only a hint, so a failure does not stop the command.

pub(super) mod soft_taint;

use std::collections::BTreeSet;

use futures::future::join_all;
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use super::Kubernetes;
use super::api::{Kind, NOT_FOUND, is_status};
use super::pod::{DELETION_COST, Pod};
use super::settings::Target;
use crate::connect::one_line;
use crate::core::name::Text;
use crate::core::record::{Command, Direction};

/// The cost that the connector sets. Any other is a user's.
const LOWEST_COST: i32 = i32::MIN;

/// Pods by name.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Steering {
    pub(super) mark: Vec<String>,
    /// These were chosen for an earlier scale-in, which took others.
    pub(super) unmark: Vec<String>,
}

/// A user's cost is never replaced, and a pod that a user put first is never overtaken.
pub(super) fn plan(pods: &[(&str, &Pod)], chosen: &[Text]) -> Steering {
    let user_goes_first =
        pods.iter().any(|(_, pod)| pod.deletion_cost.is_some_and(|cost| cost < 0 && cost != LOWEST_COST));
    let chosen: BTreeSet<_> = chosen.iter().filter(|_| !user_goes_first).collect();
    let mut steering = Steering::default();
    for (name, pod) in pods {
        match (pod.deletion_cost, chosen.contains(&pod.event.task)) {
            (None | Some(LOWEST_COST), true) => steering.mark.push((*name).into()),
            (Some(LOWEST_COST), false) => steering.unmark.push((*name).into()),
            _ => {}
        }
    }
    steering
}

impl Kubernetes {
    /// Gives the pods that it marked.
    pub(super) async fn steer(&self, command: &Command, target: &Target) -> Vec<String> {
        // A StatefulSet always removes its highest ordinals.
        if command.direction == Direction::Up || target.kind.name == "StatefulSet" {
            return Vec::new();
        }
        let Steering { mark, unmark } = plan(&self.world.lock().pods_of(&command.target), &command.remove);
        tokio::join!(self.set_cost(target, &mark, Some(LOWEST_COST)), self.unmark(target, &unmark));
        mark
    }

    pub(super) async fn unmark(&self, target: &Target, pods: &[String]) {
        self.set_cost(target, pods, None).await;
    }

    async fn set_cost(&self, Target { workload, .. }: &Target, pods: &[String], cost: Option<i32>) {
        let patch = json!({"metadata": {"annotations": {DELETION_COST: cost.map(|cost| cost.to_string())}}});
        let kind = Kind::of::<core::Pod>();
        let patches =
            pods.iter().map(|pod| self.api.patch(&kind, Some(&workload.namespace), pod, patch.clone()));
        let mut errors = join_all(patches).await.into_iter().filter_map(Result::err);
        if let Some(error) = errors.find(|error| !is_status(error, NOT_FOUND)) {
            tracing::warn!(
                "{workload}: Kubernetes may remove other pods than those chosen: {}",
                one_line(&error)
            );
        }
    }
}
