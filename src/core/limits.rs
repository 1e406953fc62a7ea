//! Every cap on input and state. Input past one is rejected, and the cause names the limit.

use super::time::Span;

/// Bytes in a target, pool or metric name. Two fit a subject with room to spare.
pub const NAME_BYTES: usize = 200;
/// Bytes in a task, node, source, version or label: a Kubernetes name with its namespace and uid.
pub const TEXT_BYTES: usize = 400;
/// Bytes in a message other than an inventory or a policy.
pub const MESSAGE_BYTES: usize = 64 << 10;
/// Bytes in a policy, which may hold a script.
pub const POLICY_BYTES: usize = 256 << 10;
/// Bytes in one part of an inventory: all that NATS carries by default.
pub const INVENTORY_BYTES: usize = 1 << 20;
/// Levels of JSON nesting.
pub const NESTING: usize = 32;
/// Parts of one inventory.
pub const INVENTORY_PARTS: u32 = 10_000;
/// The largest count. Larger results saturate here, which fits a Postgres `integer`.
pub const COUNT: u32 = 1_000_000_000;
/// Checks in a policy, rules in a `steps` check, and resources or labels on anything.
pub const LIST: usize = 100;
/// Values of one requirement, which may list nodes by name, and namespaces of one affinity term.
pub const VALUES: usize = 1000;
/// Values of one load's history: a little more than a forecast remembers.
pub const HISTORY_VALUES: usize = 25_000;
/// Bytes in a compiled regular expression, which bound the time that a match takes.
pub const REGEXP_BYTES: usize = 64 << 10;

/// Targets with a policy. Those without one have a cap of their own, so that a flood of new
/// names cannot keep a policy out.
pub const MANAGED_TARGETS: usize = 500_000;
/// Targets without a policy.
pub const UNMANAGED_TARGETS: usize = 200_000;
/// Metrics of one target, not counting those that its policy reads.
pub const METRICS_PER_TARGET: usize = 100;
/// Sources of one metric.
pub const SOURCES_PER_METRIC: usize = 200_000;
/// Tasks of one target that have not stopped.
pub const TASKS_PER_TARGET: usize = 500_000;
/// Tasks and sources in the cluster. Half is kept for targets with a policy.
pub const TASKS_AND_SOURCES: usize = 10_000_000;
/// Stopped tasks remembered for one target. Beyond this the oldest are forgotten early.
pub const STOPPED_PER_TARGET: usize = 500_000;
/// Samples in one source's window. Beyond this the oldest leave the window early.
pub const SAMPLES_PER_WINDOW: usize = 1_000_000;
/// Groups that the nodes of one pool may name, with those of its policy.
pub const GROUPS_PER_POOL: usize = 1000;
/// Kinds of daemon whose room one pool sets aside on new nodes.
pub const DAEMONS_PER_POOL: usize = 1000;
/// Nodes of one pool.
pub const NODES_PER_POOL: usize = 500_000;
/// Planned overrides of one target that are not over.
pub const PLANNED_OVERRIDES: usize = 100;
/// Event ids remembered. Beyond this the oldest are forgotten early.
pub const IDS: usize = 2_000_000;
/// The same for events that have a `time`, other than samples.
pub const DATED_EVENTS: usize = 250_000;
/// Bytes of names in a command's `remove`, so that NATS always takes the command.
pub const REMOVE_BYTES: usize = 512 << 10;

/// How long an event's `id` makes a repeat a duplicate.
pub const ID_MEMORY: Span = Span::minutes(10);
/// How long a stopped task, or anything else that went quiet, is remembered.
pub const MEMORY: Span = Span::hours(1);
/// How long events under a renamed target's old name count for it: time to redeploy every producer.
pub const FORWARDING: Span = Span::hours(24 * 7);
/// How long a target with no policy and no tasks keeps its count, after it was last heard of.
pub const COUNT_MEMORY: Span = Span::hours(24 * 30);
