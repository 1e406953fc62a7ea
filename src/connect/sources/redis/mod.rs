//! Queues in Redis and Valkey: plain keys, streams, and the layouts of some job libraries.

mod client;

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use redis::{Value, cmd, from_redis_value_ref};
use serde::Deserialize;

use self::client::Redis;
use super::outlet::Reading;
use super::plan::Draft;
use super::queue::{self, Depth, Names};
use super::rate::Rate;
use super::reader::{Common, Reader};
use super::section;
use crate::connect::now;
use crate::core::name::Name;
use crate::core::time::Span;

/// Entries that are counted one by one, where the server cannot tell a group's lag.
const COUNTED_ENTRIES: usize = 1000;
/// Celery keeps a list for each of these priorities, beside the queue's own.
const CELERY_PRIORITIES: [u8; 3] = [3, 6, 9];
/// BullMQ's score for a delayed job is its time in milliseconds, times this, plus a counter.
const BULLMQ_SCORE: i64 = 0x1000;

section!(QueueReader, queues: Queue {
    /// The key, or with `library` the queue's name there.
    queue: String,
    library: Option<Library>,
    /// Put before each key. Default: `bull:` for BullMQ.
    key_prefix: Option<String>,
    /// The consumer group of a stream.
    group: Option<String>,
    /// A key that holds the items being worked on.
    in_flight: Option<String>,
    #[serde(default)]
    prefix: Name,
});

#[derive(Clone, Copy, Debug, Hash, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Library {
    Celery,
    Sidekiq,
    Bullmq,
}

struct QueueReader {
    entry: Queue,
    names: Names,
    arrivals: Rate,
}

impl Reader for QueueReader {
    type Entry = Queue;
    type Client = Redis;
    const EVERY: Span = queue::EVERY;

    fn topic(entry: &Queue) -> String {
        format!("the Redis queue {} of {}", entry.queue, entry.target)
    }

    fn new(entry: &Queue, _: &mut Common, plan: &mut Draft<'_>) -> Result<Self> {
        let given = [entry.library.is_some(), entry.group.is_some(), entry.in_flight.is_some()];
        ensure!(
            given.iter().filter(|is| **is).count() <= 1,
            "give only one of `library`, `group` and `in_flight`"
        );
        let names = Names::new(plan, &entry.target, &entry.prefix, format!("redis:{}", entry.queue))?;
        Ok(Self { entry: entry.clone(), names, arrivals: Rate::default() })
    }

    async fn read(&mut self, redis: &Redis) -> Result<Vec<Reading>> {
        let Queue { queue, library, key_prefix, group, in_flight, .. } = &self.entry;
        let usual = if matches!(library, Some(Library::Bullmq)) { "bull:" } else { "" };
        let keys = Keys { redis, prefix: key_prefix.as_deref().unwrap_or(usual) };
        let Counts { backlog, in_flight, added } = match (library, group) {
            (Some(Library::Celery), _) => keys.celery(queue).await?,
            (Some(Library::Sidekiq), _) => keys.sidekiq(queue).await?,
            (Some(Library::Bullmq), _) => keys.bullmq(queue).await?,
            (None, Some(group)) => keys.stream(queue, group).await?,
            (None, None) => keys.plain(queue, in_flight.as_deref()).await?,
        };
        Ok(self.names.readings(Depth {
            backlog: Some(backlog as f64),
            in_flight: in_flight.map(|count| count as f64),
            arrivals: added.and_then(|total| self.arrivals.of(total as f64, now())),
            ..Depth::default()
        }))
    }
}

struct Counts {
    backlog: u64,
    in_flight: Option<u64>,
    /// All the items that were ever added.
    added: Option<u64>,
}

type Fields = HashMap<String, Value>;

fn field<T: redis::FromRedisValue>(fields: &Fields, name: &str) -> Option<T> {
    fields.get(name).and_then(|value| from_redis_value_ref(value).ok())
}

/// Keys are read in the order in which an item passes through them, so one that moves meanwhile
/// may be counted twice, and is never missed.
struct Keys<'a> {
    redis: &'a Redis,
    prefix: &'a str,
}

impl Keys<'_> {
    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Redis deletes a collection with its last item, so a key that is missing is empty.
    async fn length(&self, name: &str) -> Result<u64> {
        let kind: String = self.redis.ask(cmd("TYPE").arg(self.key(name))).await?;
        let command = match kind.as_str() {
            "none" => return Ok(0),
            "list" => "LLEN",
            "zset" => "ZCARD",
            "set" => "SCARD",
            "hash" => "HLEN",
            "stream" => "XLEN",
            other => bail!("the key is a {other}, which is no queue"),
        };
        Ok(self.redis.ask(cmd(command).arg(self.key(name))).await?)
    }

    /// The members of a sorted set whose time has come. It is the workers that move those to the
    /// queue, so with no workers they would wait unseen.
    async fn due(&self, name: &str, score: i64) -> Result<u64> {
        Ok(self.redis.ask(cmd("ZCOUNT").arg(self.key(name)).arg("-inf").arg(score)).await?)
    }

    async fn plain(&self, queue: &str, in_flight: Option<&str>) -> Result<Counts> {
        let mut counts = Counts { backlog: self.length(queue).await?, in_flight: None, added: None };
        if let Some(name) = in_flight {
            counts.in_flight = Some(self.length(name).await?);
        }
        Ok(counts)
    }

    async fn stream(&self, name: &str, group: &str) -> Result<Counts> {
        let key = self.key(name);
        if !self.redis.ask::<bool>(cmd("EXISTS").arg(&key)).await? {
            return Ok(Counts { backlog: 0, in_flight: Some(0), added: Some(0) });
        }
        let groups: Vec<Fields> = self.redis.ask(cmd("XINFO").arg("GROUPS").arg(&key)).await?;
        let stream: Fields = self.redis.ask(cmd("XINFO").arg("STREAM").arg(&key)).await?;
        let (Some(length), added) = (field::<u64>(&stream, "length"), field(&stream, "entries-added")) else {
            bail!("the stream has no length")
        };
        // Workers usually make their group, so until one has run, all is waiting.
        let Some(own) = groups.iter().find(|own| field::<String>(own, "name").as_deref() == Some(group))
        else {
            return Ok(Counts { backlog: length, in_flight: Some(0), added });
        };
        let backlog = match (field::<u64>(own, "lag"), field::<String>(own, "last-delivered-id")) {
            (Some(lag), _) => lag.min(length),
            // There is no lag before Redis 7, or after an entry that was not delivered is deleted.
            (None, Some(last)) => {
                let mut range = cmd("XRANGE");
                range.arg(&key).arg(format!("({last}")).arg("+").arg("COUNT").arg(COUNTED_ENTRIES);
                let entries = self.redis.ask::<Vec<Value>>(&range).await?.len();
                if entries < COUNTED_ENTRIES { entries as u64 } else { length }
            }
            (None, None) => bail!("the group has no position"),
        };
        Ok(Counts { backlog, in_flight: field(own, "pending"), added })
    }

    async fn celery(&self, queue: &str) -> Result<Counts> {
        let mut backlog = self.length(queue).await?;
        for priority in CELERY_PRIORITIES {
            backlog += self.length(&format!("{queue}\x06\x16{priority}")).await?;
        }
        Ok(Counts { backlog, in_flight: Some(self.length("unacked").await?), added: None })
    }

    async fn sidekiq(&self, queue: &str) -> Result<Counts> {
        let due = self.due("schedule", now().secs()).await? + self.due("retry", now().secs()).await?;
        let backlog = due + self.length(&format!("queue:{queue}")).await?;
        let processes: Vec<String> = self.redis.ask(cmd("SMEMBERS").arg(self.key("processes"))).await?;
        let busy = try_join_all(processes.iter().map(|process| self.sidekiq_busy(process, queue))).await?;
        Ok(Counts { backlog, in_flight: Some(busy.into_iter().sum()), added: None })
    }

    /// The jobs of one queue that a process has in hand. A dead process's key expires.
    async fn sidekiq_busy(&self, process: &str, queue: &str) -> Result<u64> {
        let work: Vec<String> =
            self.redis.ask(cmd("HVALS").arg(self.key(&format!("{process}:work")))).await?;
        Ok(work.iter().filter(|job| gjson::get(job, "queue").str() == queue).count() as u64)
    }

    async fn bullmq(&self, queue: &str) -> Result<Counts> {
        let part = |name: &str| format!("{queue}:{name}");
        let backlog = self.due(&part("delayed"), (now().millis() + 1) * BULLMQ_SCORE - 1).await?
            + self.length(&part("prioritized")).await?
            + self.length(&part("wait")).await?;
        let in_flight = Some(self.length(&part("active")).await?);
        let added: Option<u64> = self.redis.ask(cmd("GET").arg(self.key(&part("id")))).await?;
        Ok(Counts { backlog, in_flight, added: added.or(Some(0)) })
    }
}
