//! Messages in, and what they mean. Everything is validated here, once; the rest of the core
//! may assume finite numbers, safe names and JSON that Postgres will store.
//! Producers written in Rust can serialise the payloads' types.

mod cloud_event;
mod forecast;
mod inventory;
mod json;
mod node;
mod overrides;
mod policy;
mod report;
mod sample;
mod task;

use bytes::Bytes;
use compact_str::CompactString;
use serde::Deserialize;

pub use self::forecast::{ForecastEvent, Forget, LoadHistory};
pub use self::inventory::Inventory;
use self::json::Shape;
pub use self::node::{NodeEvent, NodeState};
pub use self::overrides::Override;
pub use self::policy::{Authorship, Rename, TakeOver};
pub use self::report::{PlatformReport, ReportStatus};
pub use self::sample::Sample;
pub use self::task::{DisruptionBudget, TaskEvent, TaskState};
use super::limits;
use super::name::{Name, Text};
use super::number::Measure;
use super::policy::Policy;
use super::problem::Problem;
use super::time::Timestamp;

/// One message, as it was published.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// Without the `evenkeel.<cluster>.` prefix.
    pub subject: CompactString,
    pub payload: Bytes,
    /// When NATS stored it.
    pub received: Timestamp,
}

/// The first tokens of the subjects that carry input.
pub const KINDS: [&str; 9] =
    ["metric", "task", "node", "inventory", "scaling", "policy", "override", "forecast", "rename"];

/// What a valid message says.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Metric(Sample),
    Task(Box<TaskEvent>),
    Node(Box<NodeEvent>),
    Inventory(Box<Inventory>),
    Scaling(Box<PlatformReport>),
    /// `None` deletes the target.
    Policy(Option<Policy>),
    /// `None` lifts the override.
    Override(Option<Box<Override>>),
    Forecast(Box<ForecastEvent>),
    Rename(Box<Rename>),
}

impl Input {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Metric(_) => "metric",
            Self::Task(_) => "task",
            Self::Node(_) => "node",
            Self::Inventory(_) => "inventory",
            Self::Scaling(_) => "scaling",
            Self::Policy(_) => "policy",
            Self::Override(_) => "override",
            Self::Forecast(_) => "forecast",
            Self::Rename(_) => "rename",
        }
    }
}

/// A valid message with its meaning.
#[derive(Clone, Debug, PartialEq)]
pub struct Accepted {
    pub message: Message,
    pub target: Name,
    pub input: Input,
    /// A digest of the subject and the payload's `id`, by which a repeat is known.
    pub id: Option<u64>,
    /// The payload's own `time`, even where that is later than its arrival.
    pub stated_time: Option<Timestamp>,
    /// Of a policy or a deletion that says who made it.
    pub authorship: Option<Box<Authorship>>,
}

impl Accepted {
    /// When it was true.
    pub fn time(&self) -> Timestamp {
        self.stated_time.map_or(self.message.received, |time| time.min(self.message.received))
    }
}

/// A message that changes nothing, and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Rejection {
    pub message: Message,
    pub cause: String,
}

impl Rejection {
    /// Causes quote what they were given, so they are cut short and kept to one printable line.
    pub fn new(message: Message, cause: impl ToString) -> Self {
        const LONGEST_CAUSE: usize = 500;
        let printable = |c: char| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c };
        Self { message, cause: cause.to_string().chars().take(LONGEST_CAUSE).map(printable).collect() }
    }
}

/// What any payload may carry beside its meaning.
#[derive(Default, Deserialize)]
struct Stamp {
    id: Option<Text>,
    time: Option<Timestamp>,
    #[serde(skip)]
    authorship: Option<Box<Authorship>>,
}

impl Message {
    pub fn new(subject: impl Into<CompactString>, payload: impl Into<Bytes>, received: Timestamp) -> Self {
        Self { subject: subject.into(), payload: payload.into(), received }
    }

    /// Validates the message by itself. The caps on state are checked when it is ingested.
    pub fn parse(self) -> Result<Accepted, Rejection> {
        match read(&self.subject, &self.payload) {
            Ok((target, input, Stamp { id, time, authorship })) => {
                let subject = || xxhash_rust::xxh3::xxh3_64(self.subject.as_bytes());
                let id = id.filter(|id| !id.is_empty());
                let id = id.map(|id| xxhash_rust::xxh3::xxh3_64_with_seed(id.as_bytes(), subject()));
                Ok(Accepted { message: self, target, input, id, stated_time: time, authorship })
            }
            Err(problem) => Err(Rejection::new(self, problem)),
        }
    }
}

fn read(subject: &str, payload: &[u8]) -> Result<(Name, Input, Stamp), Problem> {
    let subject = Subject::parse(subject).map_err(|cause| Problem::at("subject", cause))?;
    if let Some(value) = json::plain_number(payload).filter(|_| subject.kind == "metric") {
        let sample = Sample {
            metric: subject.metric,
            source: Text::default(),
            value: Some(value),
            ceiling: None,
            is_lossless: true,
        };
        return Ok((subject.target, Input::Metric(sample), Stamp::default()));
    }
    let limit = match subject.kind {
        "inventory" | "forecast" => limits::INVENTORY_BYTES,
        "policy" => limits::POLICY_BYTES,
        _ => limits::MESSAGE_BYTES,
    };
    if payload.len() > limit {
        return Err(Problem::new(format!(
            "the payload's {} bytes are over the limit of {limit}",
            payload.len()
        )));
    }
    let shape = Shape::of(payload)?;
    let (input, stamp) = if shape.is_cloud_event {
        let (data, envelope) = cloud_event::open(shape.text)?;
        let (mut input, own) = subject.read(&Shape::of(&data)?)?;
        if let Input::Metric(sample) = &mut input {
            sample.is_lossless = false;
        }
        (input, Stamp { id: own.id.or(envelope.id), time: own.time.or(envelope.time), ..own })
    } else {
        subject.read(&shape)?
    };
    Ok((subject.target, input, stamp))
}

/// `split_once('.')`, without the set-up that only pays on long text.
fn first_token(subject: &str) -> Option<(&str, &str)> {
    subject.bytes().position(|byte| byte == b'.').map(|dot| (&subject[..dot], &subject[dot + 1..]))
}

struct Subject<'a> {
    kind: &'a str,
    target: Name,
    /// Empty but for a metric.
    metric: Name,
}

impl<'a> Subject<'a> {
    fn parse(subject: &'a str) -> Result<Self, String> {
        let (kind, rest) = first_token(subject).unwrap_or((subject, ""));
        let (target, metric) = match (kind, first_token(rest)) {
            ("metric", Some((target, metric))) => (target, metric.parse()?),
            ("metric", None) => return Err("a sample goes to metric.<target>.<name>".into()),
            (_, None) if KINDS.contains(&kind) && !rest.is_empty() => (rest, Name::default()),
            _ if KINDS.contains(&kind) => {
                return Err(format!("expected {kind}.<name>, with no dot in the name"));
            }
            ("evenkeel", _) => return Err("leave out the `evenkeel.<cluster>.` prefix here".into()),
            _ => return Err(format!("`{kind}` is not one of {}", KINDS.join(", "))),
        };
        if target == Name::ALL && kind != "override" {
            return Err("`_all` is reserved for pausing the cluster".into());
        }
        Ok(Self { kind, target: target.parse()?, metric })
    }

    fn read(&self, shape: &Shape<'_>) -> Result<(Input, Stamp), Problem> {
        match self.kind {
            "metric" => self.sample(shape),
            "policy" if shape.is_null() => Ok((Input::Policy(None), Stamp::default())),
            "policy" => policy::read(&self.target, shape.object()?),
            "override" if shape.is_null() => Ok((Input::Override(None), Stamp::default())),
            "override" => {
                let asked: Override = shape.object()?;
                Ok((Input::Override(asked.validated(&self.target)?.map(Box::new)), shape.object()?))
            }
            "forecast" => {
                let event: Box<ForecastEvent> = shape.object()?;
                event.validate()?;
                Ok((Input::Forecast(event), shape.object()?))
            }
            "rename" => {
                let rename: Box<Rename> = shape.object()?;
                rename.validate(&self.target)?;
                Ok((Input::Rename(rename), shape.object()?))
            }
            "task" => {
                let mut news: Box<TaskEvent> = shape.object()?;
                news.validate()?;
                let stamp = Stamp { id: news.id.take(), time: news.time, authorship: None };
                Ok((Input::Task(news), stamp))
            }
            "node" => {
                let news: Box<NodeEvent> = shape.object()?;
                news.validate()?;
                Ok((Input::Node(news), shape.object()?))
            }
            "inventory" => {
                let mut inventory: Box<Inventory> = shape.object()?;
                inventory.validate()?;
                let stamp = Stamp { id: inventory.id.take(), time: inventory.time, authorship: None };
                Ok((Input::Inventory(inventory), stamp))
            }
            _ => {
                let report: Box<PlatformReport> = shape.object()?;
                report.validate()?;
                Ok((Input::Scaling(report), shape.object()?))
            }
        }
    }

    fn sample(&self, shape: &Shape<'_>) -> Result<(Input, Stamp), Problem> {
        #[derive(Default, Deserialize)]
        struct Fields {
            value: Option<Measure>,
            source: Option<Text>,
            ceiling: Option<Measure>,
            gone: Option<bool>,
            id: Option<Text>,
            time: Option<Timestamp>,
        }
        let Fields { value, source, ceiling, gone, id, time } = if shape.is_object() {
            shape.object()?
        } else {
            Fields { value: Some(shape.read()?), ..Fields::default() }
        };
        let gone = gone == Some(true);
        Problem::unless(value.is_some() || gone, "value", "is missing")?;
        // Some platforms write a limit of zero for none.
        let ceiling = ceiling.map(|ceiling| ceiling.0).filter(|ceiling| *ceiling > 0.0);
        let kept = [value.is_some(), source.is_some(), ceiling.is_some(), time.is_some()];
        let kept = kept.into_iter().filter(|is_given| *is_given).count();
        let sample = Sample {
            metric: self.metric.clone(),
            source: source.unwrap_or_default(),
            value: value.filter(|_| !gone).map(|value| value.0),
            ceiling,
            is_lossless: shape.fields <= kept && !gone,
        };
        Ok((Input::Metric(sample), Stamp { id, time, authorship: None }))
    }
}
