//! Answers connectors' requests: which metrics the policies read, and where targets stand. It answers
//! from Postgres, so a standby does as well as the writer.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use bytes::Bytes;
use futures::StreamExt;
use serde::Serialize;
use serde_json::json;

use super::{Server, from_postgres};
use crate::bus::{Answer, METRICS_READ, MetricsRead, Question, STATUS};
use crate::core::name::Name;
use crate::query::View;
use crate::store::Store;

pub(super) async fn answer(server: Server) -> io::Result<()> {
    let server = &server;
    let metrics = serve(server, METRICS_READ, |request| async move {
        let read = from_postgres(async {
            metrics_read(&server.store, &serde_json::from_slice::<Vec<_>>(&request)?).await
        });
        read.await.map_or_else(|error| MetricsRead::Error(format!("{error:#}")), MetricsRead::Targets)
    });
    let statuses = serve(server, STATUS, |request| async move {
        from_postgres(status(server, &request))
            .await
            .unwrap_or_else(|error| Answer::Error(format!("{error:#}")))
    });
    tokio::try_join!(metrics, statuses).map(drop)
}

async fn serve<F: Future<Output: Serialize>>(
    server: &Server,
    subject: &str,
    answer: impl Fn(Bytes) -> F,
) -> io::Result<()> {
    let (client, full) = (&server.bus.client, server.bus.cluster.subject(subject));
    let mut requests = client.queue_subscribe(full, "serve".into()).await.map_err(io::Error::other)?;
    while let Some(request) = requests.next().await {
        let Some(reply) = request.reply else { continue };
        let answer = serde_json::to_vec(&answer(request.payload).await)?;
        if let Err(error) = client.publish(reply, answer.into()).await {
            tracing::warn!("cannot answer a request on {subject}: {error}");
        }
    }
    Ok(())
}

async fn status(server: &Server, request: &[u8]) -> anyhow::Result<Answer> {
    let (question, mut view) = (serde_json::from_slice(request)?, View::of(&server.store).await?);
    Ok(match question {
        Question::Owned { owner, after } => Answer::Owned(view.owned_after(&owner, after.as_ref()).await?),
        Question::Targets(names) => {
            let (mut briefs, room) =
                (view.briefs(&names).await?, server.bus.client.server_info().max_payload / 2);
            let sizes = briefs.iter().scan(0, |bytes, brief| {
                *bytes += json!(brief).to_string().len();
                Some(*bytes)
            });
            let fitting = sizes.take_while(|bytes| *bytes <= room).count();
            briefs.truncate(fitting.max(1));
            Answer::Targets(briefs)
        }
    })
}

async fn metrics_read(store: &Store, targets: &[Name]) -> anyhow::Result<BTreeMap<Name, BTreeSet<Name>>> {
    let mut view = View::of(store).await?;
    // A producer that still uses an old name must go on sending what the renamed target reads.
    let renamed = view.present_names(targets).await?;
    let present: Vec<Name> = targets.iter().map(|name| renamed.get(name).unwrap_or(name).clone()).collect();
    let policies = view.service_policies(&present).await?;
    let read_by = |(asked, present): (&Name, &Name)| {
        let mut metrics = BTreeSet::new();
        for check in &policies.get(present)?.checks {
            check.each_signal(|metric, _| _ = metrics.insert(metric.clone()));
        }
        Some((asked.clone(), metrics))
    };
    Ok(targets.iter().zip(&present).filter_map(read_by).collect())
}
