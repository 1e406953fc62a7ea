//! AWS's Query protocol: a form goes out, and XML comes back.

use anyhow::{Context, Result};
use backon::Retryable;
use quick_xml::events::Event;
use serde_json::{Map, Value};
use tokio::sync::Semaphore;

use crate::connect::aws::Service;
use crate::connect::clouds::{each, text};
use crate::connect::http::{Refused, is_outage};
use crate::connect::retry;

/// Calls at a time. AWS throttles by account, and other programs share that.
const AT_ONCE: usize = 4;
/// With the usual backoff these take 7 to 14 seconds.
const RETRIES: usize = 6;
/// Refusals that say the call was not carried out, and may succeed soon.
const TRY_AGAIN: [&str; 5] = [
    "Throttling",
    "ThrottlingException",
    "RequestLimitExceeded",
    "ResourceContention",
    "ScalingActivityInProgress",
];
const FORM: [(&str, &str); 1] = [("Content-Type", "application/x-www-form-urlencoded; charset=utf-8")];

pub(super) type Parameters = Vec<(String, String)>;

pub(super) fn parameters<const N: usize>(pairs: [(&str, &str); N]) -> Parameters {
    pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// A list, as `<prefix>.1`, `<prefix>.2` and so on.
pub(super) fn numbered(prefix: &str, values: &[impl ToString]) -> Parameters {
    values.iter().zip(1..).map(|(value, number)| (format!("{prefix}.{number}"), value.to_string())).collect()
}

/// AWS's own refusal.
#[derive(Debug, thiserror::Error)]
#[error("{code}: {message}")]
struct Fault {
    code: String,
    message: String,
    is_servers: bool,
}

pub(super) struct Query {
    service: Service,
    version: &'static str,
    turns: Semaphore,
}

impl Query {
    pub(super) fn new(service: Service, version: &'static str) -> Self {
        Self { service, version, turns: Semaphore::new(AT_ONCE) }
    }

    /// For a call that may be repeated.
    pub(super) async fn call(&self, action: &str, parameters: &Parameters) -> Result<Value> {
        self.call_with_retries(action, parameters, true).await
    }

    /// For a call that must not take effect twice. It is repeated only after a refusal.
    pub(super) async fn call_once(&self, action: &str, parameters: &Parameters) -> Result<Value> {
        self.call_with_retries(action, parameters, false).await
    }

    /// The items of the reply's `list`, from all its pages.
    pub(super) async fn all(&self, action: &str, parameters: Parameters, list: &str) -> Result<Vec<Value>> {
        let (mut items, mut next) = (Vec::new(), Parameters::new());
        loop {
            let page = self.call(action, &[parameters.clone(), next].concat()).await?;
            items.extend(each(&page[list]).cloned());
            match text(&page["NextToken"]) {
                "" => return Ok(items),
                token => next = self::parameters([("NextToken", token)]),
            }
        }
    }

    async fn call_with_retries(&self, action: &str, more: &Parameters, may_repeat: bool) -> Result<Value> {
        let form = [parameters([("Action", action), ("Version", self.version)]), more.clone()].concat();
        let body = serde_urlencoded::to_string(form)?;
        let attempt = || async {
            let _turn = self.turns.acquire().await?;
            let reply = match may_repeat {
                true => self.service.call(&FORM, body.clone()).await,
                false => self.service.call_once(&FORM, body.clone()).await,
            };
            reply.map_err(with_code)
        };
        let is_passing = |error: &anyhow::Error| match error.downcast_ref::<Fault>() {
            Some(fault) => TRY_AGAIN.contains(&fault.code.as_str()) || may_repeat && fault.is_servers,
            None => may_repeat && error.is::<Refused>() && is_outage(error),
        };
        let reply = attempt.retry(retry::a_few_times().with_max_times(RETRIES)).when(is_passing).await;
        let mut reply =
            reply.and_then(|xml| to_json(&String::from_utf8_lossy(&xml))).context(action.to_owned())?;
        // Something else may answer at that address, and its reply would pass for an empty list.
        let response = reply.get_mut(format!("{action}Response"));
        let response = response.with_context(|| format!("the reply to {action} is not AWS's"))?;
        // Auto Scaling has one more element around its result than EC2 has.
        Ok(response.get_mut(format!("{action}Result")).map(Value::take).unwrap_or_else(|| response.take()))
    }
}

fn with_code(error: anyhow::Error) -> anyhow::Error {
    let Some(Refused { status, text: xml }) = error.downcast_ref() else { return error };
    let reply = to_json(xml).unwrap_or_default();
    match reply.pointer("/ErrorResponse/Error").or(reply.pointer("/Response/Errors/Error")) {
        Some(fault) => {
            let [code, message] = ["Code", "Message"].map(|field| text(&fault[field]).to_owned());
            Fault { code, message, is_servers: status.is_server_error() }.into()
        }
        None => error,
    }
}

/// An element that is being read.
#[derive(Default)]
struct Open {
    text: String,
    fields: Map<String, Value>,
    items: Vec<Value>,
}

/// Elements called `member` or `item` make a list. EC2 starts its names in lower case, and those are raised.
fn to_json(xml: &str) -> Result<Value> {
    let mut reader = quick_xml::Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut around) = (Open::default(), Vec::new());
    loop {
        match reader.read_event().context("the reply is not XML")? {
            Event::Start(_) => around.push(std::mem::take(&mut open)),
            Event::Text(part) => open.text += &part,
            Event::CData(part) => open.text += &part,
            Event::GeneralRef(entity) => {
                open.text += &quick_xml::escape::unescape(&format!("&{};", &*entity))?
            }
            Event::End(tag) => {
                let Open { text, fields, items } =
                    std::mem::replace(&mut open, around.pop().unwrap_or_default());
                let value = match (items.is_empty(), fields.is_empty()) {
                    (false, _) => Value::Array(items),
                    (true, false) => Value::Object(fields),
                    (true, true) => Value::String(text),
                };
                let mut name = tag.local_name().as_ref().to_owned();
                if matches!(name.as_str(), "member" | "item") {
                    open.items.push(value);
                } else {
                    name.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
                    open.fields.insert(name, value);
                }
            }
            Event::Eof => {
                anyhow::ensure!(around.is_empty(), "the reply is cut short");
                return Ok(Value::Object(open.fields));
            }
            Event::Empty(_) | Event::Comment(_) | Event::Decl(_) | Event::PI(_) | Event::DocType(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn xml_reads_as_the_command_line_prints_it() {
        let xml = "<?xml version=\"1.0\"?>\n<R xmlns=\"x\">\n <Tags> <member><Key>a &amp; b&#33;</Key><Value/></member> </Tags>\
                   <Instances/><gpuInfo><gpus><item><count>1</count></item></gpus></gpuInfo></R>";
        let expected = json!({"Tags": [{"Key": "a & b!", "Value": ""}], "Instances": "", "GpuInfo": {"Gpus": [{"Count": "1"}]}});
        assert_eq!(to_json(xml).unwrap()["R"], expected);
        assert!(to_json("<R><Instances><member>").is_err());
    }

    #[test]
    fn both_services_refusals_give_their_code() {
        let fault = "<Error><Code>Throttling</Code><Message>Rate exceeded</Message></Error>";
        for text in [
            format!("<ErrorResponse>{fault}</ErrorResponse>"),
            format!("<Response><Errors>{fault}</Errors></Response>"),
        ] {
            let refused = Refused { status: reqwest::StatusCode::BAD_REQUEST, text };
            assert_eq!(with_code(refused.into()).to_string(), "Throttling: Rate exceeded");
        }
    }
}
