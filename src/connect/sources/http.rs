//! A number in the JSON reply to a GET.

use anyhow::{Context, Result, bail};
use gjson::Kind;
use reqwest::Method;

use super::outlet::Reading;
use super::plan::Draft;
use super::reader::{Common, Reader};
use super::section;
use crate::connect::http::Endpoint;
use crate::connect::now;
use crate::connect::quantity::quantity;
use crate::core::name::{Name, Text};
use crate::core::time::Span;

section!(RequestReader, requests: Request {
    metric: Name,
    /// Where the number is, in GJSON's syntax. Default: the whole reply.
    path: Option<String>,
});

struct RequestReader(Request);

impl Reader for RequestReader {
    type Entry = Request;
    type Client = Endpoint;
    const EVERY: Span = Span::seconds(10);

    fn topic(request: &Request) -> String {
        format!("the request for {}.{}", request.target, request.metric)
    }

    fn new(request: &Request, _: &mut Common, _: &mut Draft<'_>) -> Result<Self> {
        Ok(Self(request.clone()))
    }

    async fn read(&mut self, server: &Endpoint) -> Result<Vec<Reading>> {
        let reply =
            server.fetch(server.request(Method::GET, &[]).header("Accept", "application/json")).await?;
        let value = number_at(&reply, self.0.path.as_deref())?;
        Ok(vec![Reading::new(&self.0.metric, &Text::default(), value, now())])
    }
}

fn number_at(reply: &[u8], path: Option<&str>) -> Result<f64> {
    let text = str::from_utf8(reply).context("the reply is not JSON")?.trim_start_matches('\u{feff}');
    // GJSON would find a number in half a reply.
    serde_json::from_str::<serde::de::IgnoredAny>(text).context("the reply is not JSON")?;
    let found = path.map_or_else(|| gjson::parse(text), |path| gjson::get(text, path));
    let place = path.unwrap_or("its top");
    match found.kind() {
        Kind::Number => Ok(found.f64()),
        Kind::String => quantity(found.str()).with_context(|| format!("the text at {place} is no number")),
        Kind::Null | Kind::True | Kind::False | Kind::Array | Kind::Object => {
            bail!("the reply has no number at {place}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_finds_a_number_or_a_quantity_and_nothing_else_is_zero() {
        let reply =
            br#"{"a": {"b": 7}, "q": [{"id": "x", "n": "1.5k"}, {"id": "y", "n": null}], "ok": true}"#;
        let paths = ["a.b", "q.0.n", r#"q.#(id=="x").n"#, "q.#", "q.1.n", "q.0.id", "a", "ok", "nowhere"];
        let expected = [Some(7.0), Some(1500.0), Some(1500.0), Some(2.0), None, None, None, None, None];
        assert_eq!(paths.map(|path| number_at(reply, Some(path)).ok()), expected);
        assert_eq!(number_at(b" 12\n", None).unwrap(), 12.0);
        assert!(number_at(&reply[..20], Some("a.b")).is_err());
    }
}
