//! Where a tenant's source would connect, and whether the settings allow it. There is no I/O here.
//!
//! An address is read more strictly than any client reads it, so that the two cannot differ on its host.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde_json::Value;
use url::Url;

use crate::connect::sources::{postgres, rabbitmq, region_of_queue};

const NAMESPACE: &str = "{namespace}";
const REDIS_PORT: u16 = 6379;
const POSTGRES_PORT: u16 = 5432;
const HTTPS_PORT: u16 = 443;
/// libpq's other keywords may name a file or a socket.
const POSTGRES_KEYWORDS: [&str; 8] =
    ["host", "port", "user", "password", "dbname", "sslmode", "connect_timeout", "application_name"];
const NOT_PLAIN: &str = "its address must have a plain host and port: put a login in `access`";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Address {
    host: String,
    port: Option<u16>,
}

impl Address {
    /// From `host`, `host:port` or `[::1]:port`.
    fn parse(text: &str, usual_port: Option<u16>) -> Result<Self> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok().context(NOT_PLAIN)?)),
            None => (text, usual_port),
        };
        let is_name = host.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_'));
        let in_brackets = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let is_v6 = in_brackets.is_some_and(|ip| ip.parse::<std::net::Ipv6Addr>().is_ok());
        ensure!(!host.is_empty() && is_name || is_v6, NOT_PLAIN);
        Ok(Self { host: host.trim_end_matches('.').to_ascii_lowercase(), port })
    }

    fn of_http(url: &str) -> Result<Self> {
        let url = Url::parse(url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("its address must start with http:// or https://")?;
        Self::parse(url.host_str().unwrap_or_default(), url.port_or_known_default())
    }

    fn of_aws(service: &str, region: &str) -> Result<Self> {
        let is_plain = region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        ensure!(is_plain && !region.is_empty(), "it needs `access.aws.region`, such as eu-west-1");
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        Self::parse(&format!("{service}.{region}.{domain}"), Some(HTTPS_PORT))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

/// An entry of `allowed_addresses`: a host, perhaps with a port. It may start with `*.` and hold `{namespace}`.
#[derive(Clone, Debug, PartialEq, Eq, serde_with::DeserializeFromStr)]
pub(crate) struct AllowedAddress {
    takes_subdomains: bool,
    rest: String,
}

impl FromStr for AllowedAddress {
    type Err = &'static str;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rest = text.strip_prefix("*.");
        let allowed = Self { takes_subdomains: rest.is_some(), rest: rest.unwrap_or(text).into() };
        let form = "expected a host or host:port with no scheme, such as prometheus.monitoring:9090 or *.{namespace}.svc";
        allowed.within("default").map(|_| allowed).ok_or(form)
    }
}

impl AllowedAddress {
    fn within(&self, namespace: &str) -> Option<Address> {
        Address::parse(&self.rest.replace(NAMESPACE, namespace), None).ok()
    }

    pub(super) fn allows(&self, namespace: &str, address: &Address) -> bool {
        self.within(namespace).is_some_and(|Address { host, port }| {
            let is_host = match self.takes_subdomains {
                true => address.host.ends_with(&format!(".{host}")),
                false => address.host == host,
            };
            is_host && port.is_none_or(|port| address.port == Some(port))
        })
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

/// Every address that a source of this section would connect to first. Its secrets must be filled in.
/// It fails for a source that would fall back on the connector's own server or credentials.
pub(super) fn of_source(section: &str, entry: &Value) -> Result<Vec<Address>> {
    let (url, access) = (text(&entry["url"]), &entry["access"]);
    ensure!(!url.is_empty() || section == "sqs", "it needs a `url`");
    match section {
        "prometheus" | "http" => Ok(vec![Address::of_http(url)?]),
        "rabbitmq" => Ok(vec![Address::of_http(&rabbitmq::management_url(url.into())?.0)?]),
        "jetstream" => url.split(',').map(|server| listed(server, None)).flatten_ok().collect(),
        "redis" => listed(url, Some(REDIS_PORT).filter(|_| !url.contains("+sentinel"))),
        "postgres" => of_postgres(url, access),
        "kafka" => {
            let mut all: Vec<_> =
                url.split(',').map(|broker| listed(broker, None)).flatten_ok().try_collect()?;
            ensure!(url.matches('/').count() == 2 * url.matches("://").count(), NOT_PLAIN);
            if let Some(tokens) = access["oauth"]["token_url"].as_str() {
                all.push(Address::of_http(tokens)?);
            }
            if text(&access["sasl"]).to_lowercase().contains("aws") || !access["aws"]["role_arn"].is_null() {
                all.extend(of_aws_login(&access["aws"], text(&access["aws"]["region"]))?);
            }
            Ok(all)
        }
        "sqs" => {
            let region = region_of_queue(text(&entry["queue"]));
            let region = region.as_deref().unwrap_or(text(&access["aws"]["region"]));
            let usual = Address::of_aws("sqs", region)?;
            let server = if entry["url"].is_null() { usual } else { Address::of_http(url)? };
            Ok([server].into_iter().chain(of_aws_login(&access["aws"], region)?).collect())
        }
        other => bail!("`{other}` is not a source that a ScalingPolicy may have"),
    }
}

/// From `scheme://login@a:1,b:2/path`, in which only the hosts are needed.
fn listed(url: &str, usual_port: Option<u16>) -> Result<Vec<Address>> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or(("", url.trim()));
    let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let is_plain = scheme.chars().all(|c| c.is_ascii_alphabetic() || matches!(c, '+' | '_'))
        && !login.contains(['/', '\\', '?', '#']);
    ensure!(is_plain, NOT_PLAIN);
    let hosts = rest.split('/').next().unwrap_or_default();
    hosts.split(',').map(|host| Address::parse(host.trim(), usual_port)).collect()
}

/// Without a key of its own, a source would sign with the connector's identity.
fn of_aws_login(aws: &Value, region: &str) -> Result<Option<Address>> {
    let has_key = ["access_key_id", "secret_access_key"].iter().all(|field| !text(&aws[field]).is_empty());
    ensure!(
        has_key,
        "it needs `access.aws.access_key_id` and `secret_access_key`, since the connector's identity is not lent"
    );
    let tokens = Address::of_aws("sts", region)?;
    Ok((!aws["role_arn"].is_null()).then_some(tokens))
}

fn of_postgres(address: &str, access: &Value) -> Result<Vec<Address>> {
    let url = postgres::url_of(address)?;
    let pairs: Vec<_> = url.query_pairs().collect();
    let is_harmless = pairs.iter().all(|(keyword, _)| POSTGRES_KEYWORDS.contains(&&**keyword));
    ensure!(is_harmless, "its address may set only {}", POSTGRES_KEYWORDS.join(", "));
    let all = |keyword: &str, in_url: Option<&str>| -> Vec<String> {
        let stated = pairs.iter().filter(|(own, _)| own == keyword).map(|(_, value)| value.to_string());
        stated.chain(in_url.map(String::from)).collect()
    };
    // The client would take a missing one from PGPASSWORD or .pgpass, and a certificate from PGSSLCERT.
    let has_password = !text(&access["password"]).is_empty() || !all("password", url.password()).is_empty();
    ensure!(has_password, "it needs a password");
    let lends_certificate = std::env::var_os("PGSSLCERT").is_some() && access["cert"].is_null();
    ensure!(!lends_certificate, "it needs `access.cert`, since the connector's PGSSLCERT is not lent");

    let hosts = all("host", url.host_str().filter(|host| !host.is_empty()));
    ensure!(!hosts.is_empty(), "its address has no host");
    let ports = all("port", url.port().map(|port| port.to_string()).as_deref());
    let ports = ports.into_iter().pad_using(1, |_| POSTGRES_PORT.to_string()).collect_vec();
    let each = hosts.iter().cartesian_product(&ports);
    each.map(|(host, port)| Address::parse(&format!("{host}:{port}"), None)).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn is_allowed(section: &str, entry: Value) -> bool {
        let allowed = ["ok.test:9090", "*.{namespace}.svc", "sqs.eu-west-1.amazonaws.com"];
        let allowed = allowed.map(|text| text.parse::<AllowedAddress>().unwrap());
        let is_allowed = |address: &Address| allowed.iter().any(|allowed| allowed.allows("shop", address));
        of_source(section, &entry).is_ok_and(|all| all.iter().all(is_allowed))
    }

    #[test]
    fn a_source_reaches_only_the_hosts_and_ports_that_are_allowed() {
        for (section, url, expected) in [
            ("prometheus", "http://OK.test:9090/prefix", true),
            ("prometheus", "http://ok.test", false),
            ("http", "https://api.shop.svc/stats?a=1", true),
            ("http", "https://api.other.svc", false),
            ("http", "https://api.workshop.svc", false),
            ("http", "http://ok.test:9090@other.test/", false),
            ("http", "file:///stats", false),
            ("http", "", false),
            ("rabbitmq", "amqp://user:word@mq.shop.svc:5672/post", true),
            ("rabbitmq", "amqp://ok.test:9090", false),
            ("redis", "redis+cluster://:word@a.shop.svc,b.shop.svc:7000/0", true),
            ("redis", "redis+cluster://a.shop.svc,other.test", false),
            ("redis", "redis://other.test/#@a.shop.svc", false),
            ("kafka", "SASL_SSL://a.shop.svc:9092, b.shop.svc:9092", true),
            ("kafka", "a://a.shop.svc/b://other.test:9092", false),
            ("jetstream", "nats://a.shop.svc:4222,nats://other.test", false),
            ("postgres", "postgres://me:word@db.shop.svc/jobs?sslmode=require", true),
            ("postgres", "host=db.shop.svc user=me password=word", true),
            ("postgres", "postgres://me@db.shop.svc/jobs", false),
            ("postgres", "postgres://me:word@db.shop.svc/jobs?host=other.test", false),
            ("postgres", "postgres://me:word@ok.test:9090/jobs?port=1", false),
            ("postgres", "host=/sockets password=word", false),
            ("postgres", "host=db.shop.svc password=word sslrootcert=/ca.pem", false),
            ("otlp", "http://ok.test:9090", false),
        ] {
            assert_eq!(is_allowed(section, json!({"url": url})), expected, "{section} {url}");
        }
    }

    #[test]
    fn aws_is_reached_only_with_a_key_of_the_sources_own() {
        let queue = "https://sqs.eu-west-1.amazonaws.com/1/jobs";
        let key = |more: &str, value: &str| json!({"aws": {"access_key_id": "a", "secret_access_key": "b", more: value}});
        assert!(is_allowed("sqs", json!({"queue": queue, "access": key("session_token", "c")})));
        assert!(!is_allowed("sqs", json!({"queue": queue})));
        assert!(!is_allowed("sqs", json!({"queue": queue, "access": key("role_arn", "needs-sts")})));
        assert!(!is_allowed("sqs", json!({"queue": "jobs", "access": key("region", "a.shop.svc/")})));
        assert!(!is_allowed("kafka", json!({"url": "a.shop.svc:1", "access": {"sasl": "aws_msk_iam"}})));
        let oauth = json!({"oauth": {"token_url": "https://other.test"}});
        assert!(!is_allowed("kafka", json!({"url": "a.shop.svc:1", "access": oauth})));
    }
}
