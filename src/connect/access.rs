//! How to be let in to a server. Settings name secrets, and no error shows one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

/// Text that the settings hold, or that they say where to find.
#[derive(Clone, Hash, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected text, {env: NAME}, {file: PATH} or a list of those"
)]
pub enum Secret {
    Text(String),
    /// Joined end to end. It comes before the mappings, which serde would also make of a list.
    Parts(Vec<Secret>),
    Variable {
        env: String,
    },
    File {
        file: PathBuf,
    },
}

/// Only the CRDs have it, so it describes what a ScalingPolicy may say.
impl JsonSchema for Secret {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Secret".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"description": "Text, {secret: NAME, key: KEY}, {config_map: NAME, key: KEY} or a list of those."})
    }
}

impl Secret {
    pub fn reveal(&self) -> Result<String> {
        let trimmed = |text: &str| text.trim_end_matches(['\r', '\n']).to_owned();
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Parts(parts) => parts.iter().map(Self::reveal).collect(),
            Self::Variable { env } => {
                std::env::var(env).map(|value| trimmed(&value)).ok().with_context(|| {
                    // The secret itself may have been written in place of its variable's name.
                    let is_usual = env.contains('_') && !env.contains(|c: char| c.is_ascii_lowercase());
                    match is_usual {
                        true => format!("the variable {env} is not set"),
                        false => "a variable that the settings name is not set".into(),
                    }
                })
            }
            Self::File { file } => Ok(trimmed(&String::from_utf8_lossy(&read_all(file)?))),
        }
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl Default for Secret {
    fn default() -> Self {
        Self::Text(String::new())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

pub(crate) fn reveal(secret: &Option<Secret>) -> Result<Option<String>> {
    secret.as_ref().map(Secret::reveal).transpose()
}

#[derive(Clone, Debug, Default, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Access {
    pub token: Option<Secret>,
    pub token_env: Option<String>,
    /// Read for each request, so that it may be rotated.
    pub token_file: Option<PathBuf>,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub password_env: Option<String>,
    pub headers: BTreeMap<String, Secret>,
    /// Headers, each with the variable that holds its value.
    pub headers_env: BTreeMap<String, String>,
    /// Asks for TLS where the address has no scheme to say so.
    pub tls: Option<Switch>,
    /// Accepts any certificate of the server's.
    pub insecure: bool,
    /// A file of PEM certificates, or a folder of such files, to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The certificates to trust, in PEM.
    pub ca: Option<Secret>,
    /// A client certificate, in PEM.
    pub cert: Option<Secret>,
    /// Its key, in PEM.
    pub key: Option<Secret>,
    /// Kafka's mechanism.
    pub sasl: Option<Secret>,
    /// The login of Redis's sentinels, which is not that of its data.
    pub sentinel_username: Option<Secret>,
    pub sentinel_password: Option<Secret>,
    /// NATS's JWT and seed.
    pub creds_file: Option<PathBuf>,
    pub aws: AwsAccess,
    pub oauth: OauthAccess,
}

/// For Kafka's OAUTHBEARER, with `username` and `password` as the client's id and secret.
#[derive(Clone, Debug, Default, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct OauthAccess {
    pub token_url: Option<Secret>,
    /// Separated by commas.
    pub scopes: Option<Secret>,
    /// Such as `logicalCluster=a,identityPoolId=b`.
    pub extensions: Option<Secret>,
}

/// `true` or `false`. KEDA's users keep it in a Secret, as `enable` or `disable`.
#[derive(Clone, Debug, Hash, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false, {env: NAME} or {file: PATH}")]
pub enum Switch {
    Fixed(bool),
    Named(Secret),
}

/// With no key here, AWS's standard chain finds the credentials.
#[derive(Clone, Debug, Default, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AwsAccess {
    pub region: Option<Secret>,
    pub access_key_id: Option<Secret>,
    pub secret_access_key: Option<Secret>,
    pub session_token: Option<Secret>,
    /// A role to assume with those credentials.
    pub role_arn: Option<Secret>,
    pub external_id: Option<Secret>,
}

/// A client certificate and its key, in PEM.
pub(crate) struct Identity {
    pub cert: Vec<u8>,
    pub key: Vec<u8>,
}

impl Access {
    pub(crate) fn token(&self) -> Result<Option<String>> {
        reveal(&self.token.clone().or(self.token_env.clone().map(|env| Secret::Variable { env })))
    }

    pub(crate) fn password(&self) -> Result<Option<String>> {
        reveal(&self.password.clone().or(self.password_env.clone().map(|env| Secret::Variable { env })))
    }

    pub(crate) fn headers(&self) -> Result<Vec<(String, String)>> {
        let named = self.headers_env.iter().map(|(name, env)| (name, Secret::Variable { env: env.clone() }));
        let all = self.headers.iter().map(|(name, value)| (name, value.clone())).chain(named);
        all.map(|(name, value)| Ok((name.clone(), value.reveal()?))).collect()
    }

    /// Unless `tls` says, it is wanted where there is a certificate.
    pub(crate) fn wants_tls(&self) -> Result<bool> {
        match &self.tls {
            None => Ok(self.ca_file.is_some()
                || self.cert_file.is_some()
                || self.ca.is_some()
                || self.cert.is_some()),
            Some(Switch::Fixed(is_on)) => Ok(*is_on),
            Some(Switch::Named(secret)) => match secret.reveal()?.trim() {
                "true" | "enable" => Ok(true),
                "false" | "disable" => Ok(false),
                _ => bail!("`tls` must be true, false, enable or disable"),
            },
        }
    }

    /// The certificates to trust, in PEM.
    pub(crate) fn authorities(&self) -> Result<Option<Vec<u8>>> {
        let Some(pem) = pem(&self.ca, &self.ca_file)? else { return Ok(None) };
        let path = self.ca_file.as_deref().unwrap_or(Path::new("`ca`"));
        let has_one = memchr::memmem::find(&pem, b"-----BEGIN CERTIFICATE").is_some();
        ensure!(has_one, "{} holds no PEM certificate", path.display());
        Ok(Some(pem))
    }

    pub(crate) fn identity(&self) -> Result<Option<Identity>> {
        match (pem(&self.cert, &self.cert_file)?, pem(&self.key, &self.key_file)?) {
            (Some(cert), Some(key)) => Ok(Some(Identity { cert, key })),
            (None, None) => Ok(None),
            _ => bail!("a client certificate and its key go together"),
        }
    }
}

fn pem(text: &Option<Secret>, file: &Option<PathBuf>) -> Result<Option<Vec<u8>>> {
    match file {
        Some(path) => read_all(path).map(Some),
        None => Ok(reveal(text)?.map(|text| (text + "\n").into_bytes())),
    }
}

/// A file, or every file of a folder, each ending in a line break.
fn read_all(path: &Path) -> Result<Vec<u8>> {
    if path.is_dir() {
        let files = fs::read_dir(path)?.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
        return Ok(files.map(|file| read_all(&file)).collect::<Result<Vec<_>>>()?.concat());
    }
    Ok([fs::read(path).with_context(|| format!("cannot read {}", path.display()))?, b"\n".into()].concat())
}
