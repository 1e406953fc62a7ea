//! Reading an address's query, with errors that name the parameter.

use serde::de::DeserializeOwned;
use url::form_urlencoded;

use super::Request;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct BadParameter(pub String);

impl Request {
    /// A parameter with no value counts as left out, since that is how a form sends an empty field.
    pub(super) fn parameters<T: DeserializeOwned>(&self) -> Result<T, BadParameter> {
        let query = self.path.split_once('?').map_or("", |(_, query)| query);
        let given = form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty());
        let given = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(given.as_bytes()));
        serde_path_to_error::deserialize(pairs).map_err(|error| {
            let cause = error.inner().to_string();
            BadParameter(match error.path().iter().next() {
                // The standard library's words for a bad number speak of digits and target types.
                Some(name) if cause.contains("digit") || cause.contains("target type") => {
                    format!("`{name}`: expected a whole number, such as 2")
                }
                Some(name) => format!("`{name}`: {cause}"),
                None => cause,
            })
        })
    }
}
