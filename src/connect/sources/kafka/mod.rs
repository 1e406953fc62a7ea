//! The lag of a Kafka consumer group. It never joins the group, and commits nothing.

mod client;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use krafka::admin::{
    AdminClient, ListConsumerGroupOffsetsOptions, ListOffsetsOptions, OffsetSpec, TopicPartition,
};
use serde::Deserialize;

use super::outlet::Reading;
use super::plan::Draft;
use super::queue::{self, Depth, Names};
use super::rate::Rate;
use super::reader::{Common, Reader};
use super::section;
use crate::connect::access::{Secret, reveal};
use crate::connect::now;
use crate::core::name::Name;
use crate::core::time::{Span, Timestamp};

/// Kafka's default `max.poll.interval.ms`: a consumer that is at work has committed by then.
const STUCK_AFTER: Span = Span::minutes(5);
/// For one call with its retries. Shorter than a read may take, so that the cause is named.
const CALL_WITHIN: Duration = Duration::from_secs(10);

section!(GroupReader, groups: Group {
    group: Secret,
    /// Default: every topic that the group has committed an offset for.
    topic: Option<Secret>,
    /// Default: all.
    #[serde(default)]
    partitions: Vec<i32>,
    #[serde(default)]
    uncommitted: Uncommitted,
    #[serde(default)]
    max_workers: MaxWorkers,
    /// How long a partition with lag may stand still before it counts as one message. Zero is never.
    stuck_after: Option<Span>,
    #[serde(default)]
    prefix: Name,
});

/// The lag of a partition for which the group has committed nothing.
#[derive(Clone, Copy, Debug, Default, Hash, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Uncommitted {
    /// One message, to keep a consumer: one that started later would skip all that came before.
    #[default]
    Latest,
    /// All that the partition holds.
    Earliest,
    Ignore,
}

#[derive(Clone, Copy, Debug, Default, Hash, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MaxWorkers {
    #[default]
    Partitions,
    PartitionsWithLag,
    Unlimited,
}

/// Of one partition.
#[derive(Clone, Copy, Debug)]
struct Offsets {
    start: i64,
    committed: Option<i64>,
    end: i64,
}

struct GroupReader {
    entry: Group,
    group: String,
    topic: Option<String>,
    names: Names,
    lag: Lag,
}

/// What is remembered between reads.
#[derive(Default)]
struct Lag {
    /// Of each partition with lag: its committed offset, and since when it has had both.
    still_since: HashMap<TopicPartition, (i64, Timestamp)>,
    arrivals: Rate,
    partitions: usize,
}

impl Lag {
    fn depth(&mut self, entry: &Group, all: &[(TopicPartition, Offsets)], now: Timestamp) -> Depth {
        let stuck_after = Some(entry.stuck_after.unwrap_or(STUCK_AFTER)).filter(|after| *after > Span::ZERO);
        let (earlier, mut moving, mut stuck) =
            (std::mem::take(&mut self.still_since), Vec::new(), Vec::new());
        for (partition, Offsets { start, committed, end }) in all {
            let lag = match (committed, entry.uncommitted) {
                // Retention may have removed messages that were never read.
                (Some(committed), _) => end - committed.max(start),
                (None, Uncommitted::Latest) => 1,
                (None, Uncommitted::Earliest) => end - start,
                (None, Uncommitted::Ignore) => 0,
            };
            if lag <= 0 {
                continue;
            }
            let since = committed.map(|committed| {
                let same = earlier.get(partition).filter(|(offset, _)| *offset == committed);
                let since = same.map_or(now, |(_, since)| *since);
                self.still_since.insert(partition.clone(), (committed, since));
                since
            });
            let is_stuck = since.zip(stuck_after).is_some_and(|(since, after)| now >= since + after);
            if is_stuck { stuck.push(lag) } else { moving.push(lag) }
        }
        // More workers cannot help a stuck partition. But where most stand still it is the group
        // that is in trouble, and that is no sign of less work.
        let of_stuck = if stuck.len() * 2 > all.len() { stuck.iter().sum() } else { stuck.len() as i64 };
        if std::mem::replace(&mut self.partitions, all.len()) != all.len() {
            // All that a new topic holds did not arrive just now.
            self.arrivals = Rate::default();
        }
        Depth {
            backlog: Some((moving.iter().sum::<i64>() + of_stuck) as f64),
            arrivals: self.arrivals.of(all.iter().map(|(_, offsets)| offsets.end as f64).sum(), now),
            max_workers: match entry.max_workers {
                MaxWorkers::Partitions => Some(all.len() as f64),
                MaxWorkers::PartitionsWithLag => Some((moving.len() + stuck.len()).max(1) as f64),
                MaxWorkers::Unlimited => None,
            },
            ..Depth::default()
        }
    }
}

impl GroupReader {
    async fn partitions(&self, admin: &AdminClient) -> Result<Vec<TopicPartition>> {
        let topics = match &self.topic {
            Some(topic) => vec![topic.clone()],
            None => {
                let options = ListConsumerGroupOffsetsOptions::default().timeout(CALL_WITHIN);
                let committed = admin.list_consumer_group_offsets(&self.group, options).await?;
                committed.into_keys().map(|partition| partition.topic).unique().collect()
            }
        };
        ensure!(!topics.is_empty(), "the group has committed no offset, so give its `topic`");
        let options = krafka::admin::DescribeTopicsOptions::default().timeout(CALL_WITHIN);
        let (mut described, mut all) = (admin.describe_topics(topics.clone(), options).await?, Vec::new());
        for topic in topics {
            let description = described.remove(&topic).context("the reply lacks a topic")?;
            let numbers = description.with_context(|| format!("the topic {topic}"))?.partitions;
            let wanted =
                |number: &i32| self.entry.partitions.is_empty() || self.entry.partitions.contains(number);
            let numbers = numbers.iter().map(|partition| partition.partition).filter(wanted);
            all.extend(numbers.map(|number| TopicPartition::new(topic.clone(), number)));
        }
        ensure!(!all.is_empty(), "there is no such partition");
        Ok(all)
    }
}

/// One partition's part of a reply. Without it the lag would be too low, so the whole read fails.
fn part<T>(reply: &mut HashMap<TopicPartition, krafka::Result<T>>, partition: &TopicPartition) -> Result<T> {
    let part = reply.remove(partition).context("the reply lacks it").and_then(|part| Ok(part?));
    part.with_context(|| format!("partition {} of {}", partition.partition, partition.topic))
}

impl Reader for GroupReader {
    type Entry = Group;
    type Client = Arc<AdminClient>;
    const EVERY: Span = queue::EVERY;

    fn topic(entry: &Group) -> String {
        format!("the group {} of {}", entry.group.reveal().unwrap_or_default(), entry.target)
    }

    fn new(entry: &Group, _: &mut Common, plan: &mut Draft<'_>) -> Result<Self> {
        let (group, topic) = (entry.group.reveal()?, reveal(&entry.topic)?);
        let source = format!("kafka:{group}:{}", topic.as_deref().unwrap_or("*"));
        let names = Names::new(plan, &entry.target, &entry.prefix, source)?;
        Ok(Self { entry: entry.clone(), group, topic, names, lag: Lag::default() })
    }

    async fn read(&mut self, admin: &Arc<AdminClient>) -> Result<Vec<Reading>> {
        let partitions = self.partitions(admin).await?;
        // Before the ends, so that no commit is ahead of its partition's end.
        let options =
            ListConsumerGroupOffsetsOptions::default().timeout(CALL_WITHIN).partitions(partitions.clone());
        let mut commits = admin.list_consumer_group_offsets(&self.group, options).await?;
        let list = |spec: OffsetSpec| {
            let specs = Vec::from_iter(partitions.iter().map(|partition| (partition.clone(), spec)));
            admin.list_offsets(specs, ListOffsetsOptions::default().timeout(CALL_WITHIN))
        };
        let (mut starts, mut ends) = tokio::try_join!(list(OffsetSpec::Earliest), list(OffsetSpec::Latest))?;
        let mut all = Vec::new();
        for partition in partitions {
            let (start, end) = (part(&mut starts, &partition)?.offset, part(&mut ends, &partition)?.offset);
            let committed = part(&mut commits, &partition)?.offset;
            all.push((partition, Offsets { start, committed, end }));
        }
        Ok(self.names.readings(self.lag.depth(&self.entry, &all, now())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The backlog at each of some minutes, given each partition's committed offset. All end at 100.
    fn backlogs(start: i64, reads: &[(i64, [i64; 3])]) -> Vec<f64> {
        let mut lag = Lag::default();
        let backlogs = reads.iter().map(|(minute, commits)| {
            let partition = |(committed, number): (&i64, i32)| {
                (
                    TopicPartition::new("jobs", number),
                    Offsets { start, committed: Some(*committed), end: 100 },
                )
            };
            let all = Vec::from_iter(commits.iter().zip(0..).map(partition));
            lag.depth(&Group::default(), &all, Timestamp::EPOCH + Span::minutes(*minute)).backlog.unwrap()
        });
        backlogs.collect()
    }

    #[test]
    fn a_stuck_partition_keeps_one_message_until_it_moves() {
        let reads = [(0, [0, 80, 100]), (4, [0, 90, 100]), (5, [0, 95, 100]), (6, [10, 100, 100])];
        assert_eq!(backlogs(0, &reads), [120.0, 110.0, 6.0, 90.0]);
    }

    #[test]
    fn a_group_that_stands_still_keeps_all_its_lag() {
        assert_eq!(backlogs(0, &[(0, [0, 50, 100]), (60, [0, 50, 100])]), [150.0, 150.0]);
    }

    #[test]
    fn messages_that_have_expired_are_no_lag() {
        assert_eq!(backlogs(90, &[(0, [0, 95, 120])]), [15.0]);
    }
}
