//! Scaling during a deployment, which Nomad's scale call refuses.
//!
//! Each change of count starts a deployment, and one whose allocations cannot be placed lasts until
//! its deadline. A deployment that we began is superseded by registering the job again with the new
//! count. To fail it instead would set off `auto_revert`. Any other deployment is waited for.

use anyhow::{Result, bail};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::api::is_status;
use super::job::JobId;
use super::json::{each, entries, text};
use super::{Nomad, Target, is_conflict};
use crate::connect::commands::{Blocked, Written};

/// In the metadata of each scaling event of ours: the command's id.
pub(super) const COMMAND: &str = "evenkeel_command";
const ENDED: [&str; 3] = ["successful", "failed", "cancelled"];

/// Whether the job's present version is our own change of count, and no person is needed to go on.
fn is_ours(deployment: &Value, job: &Value, scale_status: &Value) -> bool {
    let mut events = entries(&scale_status["TaskGroups"]).flat_map(|(_, group)| each(&group["Events"]));
    let we_wrote_last = events.any(|event| {
        !event["Meta"][COMMAND].is_null() && event["Time"].as_i64() >= job["SubmitTime"].as_i64()
    });
    let mut groups = entries(&deployment["TaskGroups"]).map(|(_, group)| group);
    let has_canaries =
        groups.any(|group| group["DesiredCanaries"].as_u64() > Some(0) && group["Promoted"] != true);
    we_wrote_last && !has_canaries && deployment["Status"] != "paused"
}

fn describe(deployment: &Value) -> String {
    let [id, status] = ["ID", "StatusDescription"].map(|key| text(&deployment[key]));
    format!("Nomad does not scale during the active deployment {id:.8}: {status}")
}

impl Nomad {
    async fn active_deployment(&self, JobId { namespace, id }: &JobId) -> Result<Option<Value>> {
        let latest: Option<Value> = self.api.find(namespace, &["job", id, "deployment"]).await?;
        Ok(latest.filter(|latest| latest["Status"].as_str().is_some_and(|status| !ENDED.contains(&status))))
    }

    pub(super) async fn deployment_in_the_way(&self, job: &JobId) -> Result<Option<String>> {
        Ok(self.active_deployment(job).await?.as_ref().map(describe))
    }

    /// Carries out a scale call that Nomad has refused because of a deployment, or fails with [`Blocked`].
    pub(super) async fn scale_during_deployment(&self, target: &Target, mut scale: Value) -> Result<Written> {
        let JobId { namespace, id } = &target.job;
        let Some(deployment) = self.active_deployment(&target.job).await? else {
            return Ok(Written::Conflict);
        };
        let mut job: Value = self.api.get(namespace, &["job", id]).await?;
        if !is_ours(&deployment, &job, &self.api.get(namespace, &["job", id, "scale"]).await?) {
            bail!(Blocked(describe(&deployment)));
        }
        for group in job["TaskGroups"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|group| group["Name"] == *target.group)
        {
            group["Count"] = scale["Count"].clone();
        }
        job["VersionTag"] = Value::Null;
        let register = json!({"Job": job, "EnforceIndex": true, "JobModifyIndex": scale["JobModifyIndex"]});
        match self.api.post(namespace, &["job", id], &register).await {
            Ok(()) => {}
            Err(error) if is_conflict(&error) => return Ok(Written::Conflict),
            Err(error) if is_status(&error, StatusCode::FORBIDDEN) => {
                let advice = "evenkeel began it, and could end it if its token had submit-job";
                bail!(Blocked(format!("{}. {advice}", describe(&deployment))));
            }
            Err(error) => return Err(error),
        }
        // With no count, the call only records an event. That marks the new deployment as ours.
        scale["Count"] = Value::Null;
        if let Err(error) = self.api.post(namespace, &["job", id, "scale"], &scale).await {
            tracing::warn!("the next command for the job {id} may wait for its deployment: {error:#}");
        }
        Ok(Written::Done)
    }
}
