//! What a running server says of itself: its role, its health and its figures.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Registry, Unit};

use super::watchdog::Watchdog;

/// Postgres is asked something every second, so it counts as lost after this.
const POSTGRES_SILENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// It can neither write nor take over, for this reason.
    Unready(String),
    Standby,
    /// It holds the lease, and is projecting a backlog.
    CatchingUp,
    Deciding,
}

#[derive(Debug)]
pub(crate) struct Vitals {
    role: Mutex<(Role, Instant)>,
    pub(super) watchdog: Watchdog,
    pub figures: Figures,
}

impl Default for Vitals {
    fn default() -> Self {
        let role = Role::Unready("reading the log".into());
        Self {
            role: Mutex::new((role, Instant::now())),
            watchdog: Watchdog::default(),
            figures: Figures::default(),
        }
    }
}

impl Vitals {
    pub(crate) fn role(&self) -> Role {
        match &*self.lock() {
            (role @ Role::Unready(_), _) => role.clone(),
            _ if self.watchdog.is_stuck() => {
                Role::Unready("the writer is stuck in one batch, and has given up the lease".into())
            }
            (_, heard) if heard.elapsed() > POSTGRES_SILENCE => {
                Role::Unready("Postgres does not answer".into())
            }
            (role, _) => role.clone(),
        }
    }

    /// Returns whether that is a change.
    pub(super) fn set_role(&self, role: Role) -> bool {
        self.figures.leader.set(i64::from(role == Role::Deciding));
        std::mem::replace(&mut self.lock().0, role.clone()) != role
    }

    /// Whether the writer is stuck. Call it once a second.
    pub(super) fn check_writer(&self) -> bool {
        self.watchdog.check();
        self.figures.leader.set(i64::from(self.role() == Role::Deciding));
        self.watchdog.is_stuck()
    }

    pub(super) fn heard_from_postgres(&self) {
        self.lock().1 = Instant::now();
    }

    fn lock(&self) -> MutexGuard<'_, (Role, Instant)> {
        self.role.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Counted since this process started. [`Figures::register`] says what each is.
#[derive(Debug)]
pub(crate) struct Figures {
    pub leader: Gauge,
    pub terms: Counter,
    pub messages: Counter,
    pub rejections: Counter,
    pub gaps: Counter,
    pub commands: Counter,
    pub position: Gauge,
    pub backlog: Gauge,
    pub stream_bytes: Gauge,
    pub input_lag: Histogram,
    pub decide_time: Histogram,
    pub commit_time: Histogram,
}

impl Default for Figures {
    fn default() -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        Self {
            leader: Gauge::default(),
            terms: Counter::default(),
            messages: Counter::default(),
            rejections: Counter::default(),
            gaps: Counter::default(),
            commands: Counter::default(),
            position: Gauge::default(),
            backlog: Gauge::default(),
            stream_bytes: Gauge::default(),
            input_lag: seconds(),
            decide_time: seconds(),
            commit_time: seconds(),
        }
    }
}

impl Figures {
    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("leader", "1 while this process is deciding", self.leader.clone());
        registry.register("terms", "Times that this process took the lease", self.terms.clone());
        registry.register("messages", "Messages read from NATS", self.messages.clone());
        registry.register("rejections", "Messages rejected", self.rejections.clone());
        registry.register("gaps", "Times that input was lost", self.gaps.clone());
        registry.register("commands_published", "Commands that NATS acknowledged", self.commands.clone());
        registry.register("log_position", "The last committed position", self.position.clone());
        registry.register(
            "backlog_messages",
            "Messages in NATS that are not committed",
            self.backlog.clone(),
        );
        registry.register_with_unit("stream", "Input held in NATS", Unit::Bytes, self.stream_bytes.clone());
        for (name, help, histogram) in [
            ("input_lag", "From a message's arrival in NATS to its projection", &self.input_lag),
            ("decide", "Deciding for one batch", &self.decide_time),
            ("commit", "One transaction", &self.commit_time),
        ] {
            registry.register_with_unit(name, help, Unit::Seconds, histogram.clone());
        }
    }
}
