//! Which environment variables hold evenkeel's own credentials, so that no hook inherits them.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use serde_json::Value;

/// The variables that evenkeel reads and that hold a secret, lead to one, or are URLs that may have one.
const FIXED: [&str; 11] = [
    "DATABASE_URL",
    "PGPASSWORD",
    "PGPASSFILE",
    "PGSSLKEY",
    "PGSSLPASSWORD",
    "JETSTREAM_URL",
    "JETSTREAM_CREDS",
    "PROMETHEUS_URL",
    "RABBITMQ_URL",
    "WEBHOOK_URL",
    "WEBHOOK_TOKEN",
];
const PREFIX: &str = "NATS_";

/// Those that this process was told to read. It is shared, as the environment is.
static NAMED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub(super) fn is_secret(variable: &str) -> bool {
    FIXED.contains(&variable) || variable.starts_with(PREFIX) || NAMED.lock().contains(variable)
}

pub(super) fn withhold(variable: &str) {
    NAMED.lock().insert(variable.into());
}

/// Withholds each variable that settings name, in `env` or in a field such as `token_env`.
pub(super) fn withhold_named_in(settings: &Value) {
    settings.as_array().into_iter().flatten().for_each(withhold_named_in);
    for (field, value) in settings.as_object().into_iter().flatten() {
        if field == "env" || field.ends_with("_env") {
            let by_header = value.as_object().into_iter().flat_map(|headers| headers.values());
            by_header.chain([value]).filter_map(Value::as_str).for_each(withhold);
        }
        withhold_named_in(value);
    }
}
