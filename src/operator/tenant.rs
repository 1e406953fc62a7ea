//! What a namespace's objects may have the connector read. A source is checked here, and its secrets
//! filled in, before it becomes an entry of the ordinary settings.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::{Settings, addresses};
use crate::connect::kubernetes::api::{Api, Kind};
use crate::connect::kubernetes::{Adapter, is_object_name};
use crate::core::name::Name;
use crate::core::problem;
use crate::core::time::Span;

/// Each kind of source, and the list that its section of the settings has.
pub(crate) const SECTIONS: [(&str, &str); 9] = [
    ("prometheus", "queries"),
    ("pods", "scrapes"),
    ("http", "requests"),
    ("postgres", "queries"),
    ("redis", "queues"),
    ("sqs", "queues"),
    ("kafka", "groups"),
    ("rabbitmq", "queues"),
    ("jetstream", "consumers"),
];
/// The fields of `access` that name no file and no variable.
pub(super) const ACCESS: [&str; 14] = [
    "token",
    "username",
    "password",
    "headers",
    "tls",
    "insecure",
    "ca",
    "cert",
    "key",
    "sasl",
    "sentinel_username",
    "sentinel_password",
    "aws",
    "oauth",
];
/// Those of them that hold several secrets.
const GROUPS: [&str; 3] = ["headers", "aws", "oauth"];
/// Beside `url`, the fields of an entry that may come from a Secret.
const SECRET_FIELDS: [(&str, &str); 4] =
    [("rabbitmq", "vhost"), ("sqs", "queue"), ("kafka", "group"), ("kafka", "topic")];
/// The only other fields that hold mappings. They hold plain text.
const PLAIN_MAPPINGS: [&str; 2] = ["parameters", "metrics"];
/// The connector fills these in.
pub(super) const FIXED_FIELDS: [&str; 2] = ["target", "namespace"];
/// So that one namespace cannot keep the connector, or a shared server, busy.
const SHORTEST_PERIOD: Span = Span::seconds(1);
const NOT_A_SECRET: &str =
    "expected text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those";

/// A key of an object in the tenant's own namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(super) enum Reference {
    Secret { secret: String, key: String },
    ConfigMap { config_map: String, key: String },
}

impl Reference {
    async fn read(&self, api: &Api, namespace: &str) -> Result<String> {
        let (kind, name, key) = match self {
            Self::Secret { secret, key } => (Kind::of::<Secret>(), secret, key),
            Self::ConfigMap { config_map, key } => (Kind::of::<ConfigMap>(), config_map, key),
        };
        ensure!(is_object_name(name), "{name:?} is not the name of a {} in this namespace", kind.name);
        let what = format!("the {} {name}", kind.name);
        let object =
            api.get(&kind, Some(namespace), name).await.with_context(|| format!("cannot read {what}"))?;
        let stored = object.data["data"][key].as_str().with_context(|| format!("{what} has no key {key}"))?;
        let bytes = match self {
            Self::Secret { .. } => data_encoding::BASE64.decode(stored.as_bytes())?,
            Self::ConfigMap { .. } => stored.into(),
        };
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches(['\r', '\n']).into())
    }
}

/// Replaces each secret of an entry with its text. It fails on all that names a file or a variable.
fn fill_in(
    section: &str,
    entry: &mut Map<String, Value>,
    read: &mut dyn FnMut(Reference) -> String,
) -> Result<()> {
    for (field, value) in entry.iter_mut().filter(|(_, value)| !value.is_null()) {
        let field = field.as_str();
        if field == "access" {
            for (field, value) in value.as_object_mut().context("access: expected a mapping")? {
                ensure!(
                    ACCESS.contains(&field.as_str()),
                    "access.{field} is not allowed: a secret is {{secret: NAME, key: KEY}}"
                );
                let secrets: Vec<_> = match GROUPS.contains(&field.as_str()) {
                    true => value
                        .as_object_mut()
                        .with_context(|| format!("access.{field}: expected a mapping"))?
                        .values_mut()
                        .collect(),
                    false => vec![value],
                };
                for secret in secrets.into_iter().filter(|secret| !secret.is_boolean() && !secret.is_null()) {
                    *secret = json!(text_of(secret, read).with_context(|| format!("access.{field}"))?);
                }
            }
        } else if field == "url" || SECRET_FIELDS.contains(&(section, field)) {
            *value = json!(text_of(value, read).with_context(|| field.to_owned())?);
        } else {
            let is_plain = PLAIN_MAPPINGS.contains(&field) || !has_mapping(value);
            ensure!(is_plain && !FIXED_FIELDS.contains(&field), "{field} is not allowed here");
        }
    }
    Ok(())
}

fn has_mapping(value: &Value) -> bool {
    value.is_object() || value.as_array().is_some_and(|items| items.iter().any(has_mapping))
}

fn text_of(secret: &Value, read: &mut dyn FnMut(Reference) -> String) -> Result<String> {
    match secret {
        Value::String(text) => Ok(text.clone()),
        Value::Array(parts) => parts.iter().map(|part| text_of(part, read)).collect(),
        other => Reference::deserialize(other).map(read).map_err(|_| anyhow!(NOT_A_SECRET)),
    }
}

/// One namespace's view of the connector.
pub(super) struct Tenant<'a> {
    pub api: &'a Api,
    pub settings: &'a Settings,
    pub namespace: &'a str,
    /// Whether it has read an object that no watch follows, and so must be looked at again.
    pub has_looked_up: bool,
}

impl Tenant<'_> {
    /// The entry that `target` gets in the settings for one of its sources.
    pub(super) async fn admit(&mut self, target: &Name, section: &str, written: &Value) -> Result<Value> {
        let mut entry = written.as_object().context("expected a mapping")?.clone();
        let mut secrets = BTreeMap::new();
        fill_in(section, &mut entry.clone(), &mut |reference| {
            secrets.insert(reference, String::new()).unwrap_or_default()
        })?;
        for (reference, text) in &mut secrets {
            self.has_looked_up = true;
            *text = reference.read(self.api, self.namespace).await?;
        }
        fill_in(section, &mut entry, &mut |reference| secrets[&reference].clone())?;

        let mut entry = Value::Object(entry);
        let every: Option<Span> = problem::typed(&entry["every"]).context("every")?;
        ensure!(
            every.is_none_or(|every| every >= SHORTEST_PERIOD),
            "`every` must be at least {SHORTEST_PERIOD}"
        );
        if section == "pods" {
            // A pod on the host's network has its node's address.
            ensure!(self.settings.scrape_pods, "the connector's settings do not have `scrape_pods: true`");
            entry["namespace"] = json!(self.namespace);
        } else {
            for address in addresses::of_source(section, &entry)? {
                let shown =
                    if has_mapping(&written["url"]) { "its address".into() } else { address.to_string() };
                let is_allowed = self
                    .settings
                    .allowed_addresses
                    .iter()
                    .any(|allowed| allowed.allows(self.namespace, &address));
                ensure!(is_allowed, "{shown} is not among the connector's `allowed_addresses`");
                // SQS may have no `url`. It must not become the connector's own server, whose outage is vital.
                if entry["url"].is_null() {
                    entry["url"] = json!(format!("https://{address}"));
                }
            }
        }
        entry["target"] = json!(target);
        Ok(entry)
    }
}

/// An adapter's path is joined to that of the tenant's namespace, and must not lead out of it.
pub(super) fn admit_adapter(written: &Value) -> Result<Adapter> {
    let adapter: Adapter = problem::typed(written)?;
    let path = percent_decode_str(adapter.path.split('?').next().unwrap_or_default()).decode_utf8_lossy();
    if path.split(['/', '\\']).any(|segment| matches!(segment, "" | "." | "..")) || path.contains('%') {
        bail!("its `path` must stay within the namespace");
    }
    Ok(adapter)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(section: &str, mut entry: Value) -> Result<Value> {
        fill_in(section, entry.as_object_mut().unwrap(), &mut |_| "word".into())?;
        Ok(entry)
    }

    #[test]
    fn a_secret_comes_only_from_the_namespace() {
        let own = json!({"secret": "login", "key": "password"});
        let entry = json!({"url": ["redis://", {"config_map": "a", "key": "b"}], "access": {"password": own, "tls": true, "headers": {"file": own}}});
        let expected = json!({"url": "redis://word", "access": {"password": "word", "tls": true, "headers": {"file": "word"}}});
        assert_eq!(filled("redis", entry).unwrap(), expected);

        let elsewhere = [
            json!({"env": "WORD"}),
            json!({"file": "word"}),
            json!([[{"env": "WORD"}]]),
            json!({"secret": "a", "key": "b", "namespace": "other"}),
        ];
        for secret in elsewhere {
            let in_access = [
                json!({"token": secret}),
                json!({"tls": secret}),
                json!({"headers": {"a": secret}}),
                json!({"aws": {"region": secret}}),
                json!({"aws": [secret]}),
                json!([secret]),
            ];
            let entries = ["url", "queue", "group", "topic", "vhost"].map(|field| json!({field: secret}));
            for entry in entries.into_iter().chain(in_access.map(|access| json!({"access": access}))) {
                for (section, _) in SECTIONS {
                    assert!(filled(section, entry.clone()).is_err(), "{section} {entry}");
                }
            }
        }
        for field in [
            "token_env",
            "token_file",
            "password_env",
            "headers_env",
            "ca_file",
            "cert_file",
            "key_file",
            "creds_file",
        ] {
            assert!(filled("http", json!({"access": {field: "word"}})).is_err(), "{field}");
        }
        assert!(filled("pods", json!({"namespace": "other"})).is_err());
        assert!(filled("http", json!({"target": "other/web"})).is_err());
    }

    #[test]
    fn an_adapters_path_stays_in_the_namespace() {
        let is_admitted =
            |path: &str| admit_adapter(&json!({"metric": "m", "api": "custom", "path": path})).is_ok();
        assert!(is_admitted("pods/*/sessions") && is_admitted("orders?labelSelector=a%2F..%3Db"));
        assert!(!["../other/orders", "a/%2E%2E/b", "..%2Fother", "/a", ""].into_iter().any(is_admitted));
    }
}
