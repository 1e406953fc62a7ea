//! The entry in a source's settings that reads what a KEDA trigger read.

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};
use url::Url;

use super::parameters::{Parameter, Parameters, joined};
use crate::core::time::Span;
use crate::import::render::merge;

/// KEDA's default `pollingInterval`, over which it finds that a partition has not moved.
const POLLING_INTERVAL: Span = Span::seconds(30);

type Entry = Result<Value, String>;

impl Parameters<'_, '_> {
    /// `true`, or nothing.
    fn only_if(&mut self, name: &str) -> Result<Option<bool>, String> {
        Ok(self.flag(name)?.filter(|is_on| *is_on))
    }

    fn hidden(&mut self, names: &[&str]) -> Entry {
        Ok(self.secret(names)?.map_or(Value::Null, |secret| secret.json()))
    }

    /// The parameters for TLS and a login, which most triggers share.
    fn access(&mut self) -> Entry {
        let mut access = json!({
            "username": self.plain(&["username", "userName"])?, "password": self.hidden(&["password"])?,
            "insecure": self.only_if("unsafeSsl")?,
        });
        let certificates = match self.draft.is_for_resource {
            true => {
                json!({"ca": self.plain(&["ca"])?, "cert": self.plain(&["cert"])?, "key": self.hidden(&["key"])?})
            }
            false => {
                json!({"ca_file": self.file("ca")?, "cert_file": self.file("cert")?, "key_file": self.file("key")?})
            }
        };
        merge(&mut access, certificates);
        Ok(access)
    }

    /// An address as it may be written: a password in it moves to `access`, as a reference.
    fn address(&mut self, address: Parameter, access: &mut Value) -> Parameter {
        let Parameter::Text(text) = &address else { return address };
        let Some(mut url) = Url::parse(text).ok().filter(Url::has_host) else {
            let may_hold_one = text.contains('@') || text.to_lowercase().contains("password");
            return if may_hold_one { self.placeholder("address") } else { address };
        };
        if url.query_pairs().any(|(name, _)| is_secret(&name)) {
            return self.placeholder("address");
        }
        if url.username().is_empty() && url.password().is_none() {
            return address;
        }
        if access["username"].is_null() {
            access["username"] = json!(percent_decode_str(url.username()).decode_utf8_lossy());
        }
        if url.password().is_some() && access["password"].is_null() {
            access["password"] = self.placeholder("password").json();
        }
        // These fail only for a URL with no host.
        let _ = (url.set_username(""), url.set_password(None));
        url.as_str().trim_end_matches('/').into()
    }

    /// A list such as `a=1,b=2`.
    fn pairs(&mut self, name: &str) -> Result<Map<String, Value>, String> {
        let list = self.metadata.text(name)?.unwrap_or_default();
        let pairs = list.split(',').filter_map(|pair| pair.split_once('='));
        Ok(pairs.map(|(key, value)| (key.trim().into(), json!(value.trim()))).collect())
    }

    /// With the `authModes` of the triggers that speak HTTP.
    fn http_access(&mut self) -> Entry {
        // Each mode has parameters of its own, so those tell which is meant.
        self.get(&["authModes", "authMode"])?;
        let (mut access, mut headers) = (self.access()?, self.pairs("customHeaders")?);
        for (name, value) in headers.iter_mut().filter(|(name, _)| is_secret(name)) {
            *value = self.placeholder(&format!("{name} header")).json();
        }
        match (self.get(&["customAuthHeader"])?, self.secret(&["customAuthValue"])?) {
            (Some(Parameter::Text(name)), Some(value)) => _ = headers.insert(name, value.json()),
            (Some(_), Some(value)) => {
                self.draft.note(
                    "the name of customAuthHeader is in a Secret: if it is not Authorization, correct it",
                );
                headers.insert("Authorization".into(), value.json());
            }
            (None, _) | (_, None) => {}
        }
        merge(&mut access, json!({"token": self.hidden(&["bearerToken", "token"])?, "headers": headers}));
        Ok(access)
    }

    /// All of a query's entry but its metric and its text.
    pub(crate) fn prometheus(&mut self) -> Entry {
        let (mut access, mut parameters) = (self.http_access()?, self.pairs("queryParameters")?);
        parameters
            .extend(self.metadata.text("namespace")?.map(|namespace| ("namespace".into(), json!(namespace))));
        let url = self.get(&["serverAddress"])?.map(|address| match address {
            Parameter::Text(text) if !text.starts_with("http") => self.placeholder("serverAddress").json(),
            address => self.address(address, &mut access).json(),
        });
        let empty_is_zero = Some(self.flag("ignoreNullValues")?.unwrap_or(true)).filter(|is_on| *is_on);
        Ok(json!({"url": url, "access": access, "parameters": parameters, "empty_is_zero": empty_is_zero}))
    }

    pub(crate) fn rabbitmq(&mut self) -> Entry {
        let (mut access, host) = (self.access()?, self.get(&["host"])?);
        // The address's scheme says as much.
        self.get(&["tls"])?;
        self.metadata.skip(&["pageSize"]);
        let is_http = |host: &Parameter| matches!(host, Parameter::Text(text) if text.starts_with("http"));
        let protocol = self.get(&["protocol"])?;
        if !host.iter().chain(&protocol).any(is_http) {
            self.draft.note("RabbitMQ is read through its management API, on port 15672 or 15671 of an AMQP host: its user needs the `monitoring` tag");
        }
        let vhost = self.plain(&["vhostName"])?;
        if host.is_none() {
            self.draft.note("RabbitMQ's address is not in these files: set RABBITMQ_URL");
        }
        let url = host.map(|host| self.address(host, &mut access).json());
        Ok(json!({
            "queue": self.metadata.required("queueName")?, "vhost": vhost, "regex": self.only_if("useRegex")?,
            "url": url, "vhost_in_url": url.as_ref().map(|_| true), "access": access,
        }))
    }

    /// `kind` is such as `redis`, `redis-sentinel` or `redis-cluster-streams`.
    pub(crate) fn redis(&mut self, kind: &str) -> Entry {
        let topology = ["cluster", "sentinel"].into_iter().find(|topology| kind.contains(topology));
        let scheme = if self.only_if("enableTLS")?.is_some() { "rediss" } else { "redis" };
        let mut url = vec![Parameter::Text(format!(
            "{scheme}{}://",
            topology.map(|name| format!("+{name}")).unwrap_or_default()
        ))];
        url.extend(self.redis_nodes()?);
        if topology == Some("sentinel") {
            url.extend(["/".into(), self.required(&["sentinelMaster"])?]);
        }
        url.extend(self.metadata.count("databaseIndex")?.map(|index| Parameter::Text(format!("/{index}"))));
        let mut access = self.access()?;
        let more = json!({
            "tls": self.plain(&["tls"])?, "sentinel_username": self.plain(&["sentinelUsername"])?,
            "sentinel_password": self.hidden(&["sentinelPassword"])?,
        });
        merge(&mut access, more);
        let queue = self.metadata.required(if kind.ends_with("streams") { "stream" } else { "listName" })?;
        Ok(
            json!({"queue": queue, "group": self.metadata.text("consumerGroup")?, "url": joined(url), "access": access}),
        )
    }

    fn redis_nodes(&mut self) -> Result<Vec<Parameter>, String> {
        let (address, hosts) = (self.get(&["address", "addresses"])?, self.get(&["host", "hosts"])?);
        Ok(match (address, hosts, self.get(&["port", "ports"])?) {
            (Some(Parameter::Text(address)), ..) if address.contains('@') => {
                vec![self.placeholder("address")]
            }
            (Some(Parameter::Text(address)), ..) => {
                vec![address.rsplit("://").next().unwrap_or_default().into()]
            }
            (Some(address), ..) => vec![address],
            (None, Some(Parameter::Text(hosts)), Some(Parameter::Text(ports))) => {
                let nodes = hosts.split(',').zip(ports.split(',').cycle());
                let nodes = nodes.map(|(host, port)| format!("{}:{}", host.trim(), port.trim()));
                vec![Parameter::Text(Vec::from_iter(nodes).join(","))]
            }
            (None, Some(host), Some(port)) => vec![host, ":".into(), port],
            (None, Some(host), None) => vec![host],
            (None, None, _) => vec![self.placeholder("address")],
        })
    }

    fn aws(&mut self) -> Entry {
        let identity = self.authentication.pod_identity;
        let owner = self.metadata.text("identityOwner")?;
        let mut aws = json!({
            "region": self.plain(&["awsRegion"])?,
            "access_key_id": self.hidden(&["awsAccessKeyID", "awsAccessKeyId"])?,
            "secret_access_key": self.hidden(&["awsSecretAccessKey"])?,
            "session_token": self.hidden(&["awsSessionToken"])?,
            "role_arn": self.plain(&["awsRoleArn"])?,
        });
        let has_identity = identity["provider"].as_str().is_some_and(|provider| provider != "none");
        if has_identity || owner.as_deref() == Some("operator") {
            // KEDA ignores a key then.
            let role = identity.get("roleArn").or(has_identity.then_some(&aws["role_arn"]));
            aws = json!({"region": aws["region"], "role_arn": role, "external_id": identity["externalID"]});
        }
        Ok(aws)
    }

    pub(crate) fn sqs(&mut self) -> Entry {
        let aws = self.aws()?;
        if aws["access_key_id"].is_null() {
            self.draft.note("SQS is read with the connector's own AWS identity: let it call sqs:GetQueueAttributes, or assume the trigger's role");
        }
        Ok(json!({
            "queue": self.required(&["queueURL"])?.json(), "count_delayed": self.only_if("scaleOnDelayed")?,
            "url": self.plain(&["awsEndpoint"])?, "access": {"aws": aws},
        }))
    }

    pub(crate) fn kafka(&mut self) -> Entry {
        self.metadata.skip(&["version", "fullMetadata"]);
        let (mut access, mut sasl) = (self.access()?, self.plain(&["sasl"])?);
        if matches!(self.get(&["saslTokenProvider"])?, Some(Parameter::Text(name)) if name == "aws_msk_iam") {
            sasl = json!("aws_msk_iam");
        } else if sasl.is_null() && !access["username"].is_null() {
            // KEDA does not log in then, whatever else it is given.
            sasl = json!("none");
        } else if sasl == "gssapi" {
            self.draft.note("Kafka cannot be reached with Kerberos: give the connector a user for SCRAM");
        }
        let oauth = json!({
            "token_url": self.plain(&["oauthTokenEndpointUri"])?, "scopes": self.plain(&["scopes"])?,
            "extensions": self.plain(&["oauthExtensions"])?,
        });
        merge(
            &mut access,
            json!({"sasl": sasl, "tls": self.plain(&["tls"])?, "oauth": oauth, "aws": self.aws()?}),
        );
        let reset = self.metadata.text("offsetResetPolicy")?.filter(|policy| policy == "earliest");
        let uncommitted = self.only_if("scaleToZeroOnInvalidOffset")?.map(|_| "ignore".into()).or(reset);
        let max_workers =
            match (self.only_if("limitToPartitionsWithLag")?, self.only_if("allowIdleConsumers")?) {
                (Some(_), _) => Some("partitions_with_lag"),
                (None, Some(_)) => Some("unlimited"),
                (None, None) => None,
            };
        let interval = self.draft.every.unwrap_or_default().max(POLLING_INTERVAL);
        let stuck_after = self.only_if("excludePersistentLag")?.map_or(Span::ZERO, |_| interval);
        Ok(json!({
            "group": self.required(&["consumerGroup"])?.json(), "topic": self.plain(&["topic"])?,
            "partitions": self.partitions()?, "uncommitted": uncommitted, "max_workers": max_workers,
            "stuck_after": stuck_after, "url": self.required(&["bootstrapServers", "brokerList"])?.json(),
            "access": access,
        }))
    }

    /// Such as `1,2,10-20`.
    fn partitions(&mut self) -> Result<Vec<u16>, String> {
        let list = self.metadata.text("partitionLimitation")?.unwrap_or_default();
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.trim().parse::<u16>().ok()?..=last.trim().parse().ok()?)
        };
        let ranges =
            list.split(',').filter(|part| !part.trim().is_empty()).map(range).collect::<Option<Vec<_>>>();
        let mistake =
            || format!("{}: expected numbers and ranges", self.metadata.path_of("partitionLimitation"));
        let all: std::collections::BTreeSet<_> = ranges.ok_or_else(mistake)?.into_iter().flatten().collect();
        Ok(all.into_iter().collect())
    }

    pub(crate) fn postgres(&mut self) -> Entry {
        let (mut access, mut parts) = (self.access()?, Vec::new());
        for (name, keyword) in
            [("host", "host="), ("port", " port="), ("dbName", " dbname="), ("sslmode", " sslmode=")]
        {
            parts.extend(self.get(&[name])?.into_iter().flat_map(|value| [keyword.into(), value]));
        }
        let url = match self.get(&["connection"])? {
            Some(connection) => self.address(connection, &mut access).json(),
            None if parts.is_empty() => self.placeholder("connection").json(),
            None => joined(parts),
        };
        Ok(json!({"query": self.metadata.required("query")?.trim(), "url": url, "access": access}))
    }

    pub(crate) fn metrics_api(&mut self) -> Entry {
        let (mut access, address) = (self.http_access()?, self.required(&["url"])?);
        let has_query = matches!(&address, Parameter::Text(text) if text.contains('?'));
        let mut url = vec![self.address(address, &mut access)];
        let (name, method) = (self.metadata.text("keyParamName")?, self.metadata.text("method")?);
        match self.secret(&["apiKey"])? {
            Some(key) if method.as_deref() == Some("query") => {
                let (joint, name) = (if has_query { '&' } else { '?' }, name.as_deref().unwrap_or("api_key"));
                url.extend([Parameter::Text(format!("{joint}{name}=")), key]);
            }
            Some(key) => access["headers"][name.as_deref().unwrap_or("X-API-KEY")] = key.json(),
            None => {}
        }
        Ok(json!({"path": self.metadata.required("valueLocation")?, "url": joined(url), "access": access}))
    }
}

/// Whether a header or a parameter of this name is likely to hold a secret.
fn is_secret(name: &str) -> bool {
    ["auth", "key", "token", "secret", "pass", "sig", "cookie"]
        .iter()
        .any(|part| name.to_lowercase().contains(part))
}
