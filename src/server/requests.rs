//! Tells producers which metrics the policies read, so that they need send no others. It answers
//! from Postgres, so a standby does as well as the writer.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use futures::StreamExt;

use super::{Server, from_postgres};
use crate::bus::{METRICS_READ, MetricsRead};
use crate::core::name::Name;
use crate::core::policy::ServicePolicy;
use crate::store::Store;

pub(super) async fn answer(server: Server) -> io::Result<()> {
    let (client, subject) = (&server.bus.client, server.bus.cluster.subject(METRICS_READ));
    let mut requests = client.queue_subscribe(subject, "serve".into()).await.map_err(io::Error::other)?;
    while let Some(request) = requests.next().await {
        let Some(reply) = request.reply else { continue };
        let answer = async {
            let targets: Vec<Name> = serde_json::from_slice(&request.payload)?;
            from_postgres(metrics_read(&server.store, &targets)).await
        };
        let answer = match answer.await {
            Ok(targets) => MetricsRead::Targets(targets),
            Err(error) => MetricsRead::Error(format!("{error:#}")),
        };
        if let Err(error) = client.publish(reply, serde_json::to_vec(&answer)?.into()).await {
            tracing::warn!("cannot say which metrics are read: {error}");
        }
    }
    Ok(())
}

async fn metrics_read(store: &Store, targets: &[Name]) -> anyhow::Result<BTreeMap<Name, BTreeSet<Name>>> {
    let mut transaction = store.begin_read().await?;
    let policies = "SELECT policy FROM evenkeel.settings WHERE cluster = $1 AND target = ANY ($2) AND policy ? 'service'";
    let names: Vec<&str> = targets.iter().map(Name::as_str).collect();
    let policies = sqlx::query_scalar(policies).bind(store.cluster.as_str()).bind(names);
    let policies: Vec<sqlx::types::Json<ServicePolicy>> = policies.fetch_all(&mut *transaction).await?;
    let read_by = |policy: &ServicePolicy| {
        let mut metrics = BTreeSet::new();
        for check in &policy.checks {
            check.each_signal(|metric, _| _ = metrics.insert(metric.clone()));
        }
        (policy.service.clone(), metrics)
    };
    Ok(policies.iter().map(|policy| read_by(policy)).collect())
}
