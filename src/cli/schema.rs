//! `evenkeel schema`.

use std::io::{self, Write};

use schemars::generate::SchemaSettings;

use crate::core::policy::Policy;
use crate::scenario::Scenario;

/// Print a JSON Schema, so that an editor can complete and check files
#[derive(Debug, clap::Args)]
#[command(after_help = "Example:
  evenkeel schema policy > policy.schema.json
Then start a policy file with:
  # yaml-language-server: $schema=policy.schema.json
For Kubernetes:
  evenkeel schema crds | kubectl apply -f -")]
pub(crate) struct Args {
    #[arg(value_enum, default_value_t)]
    format: Format,
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Policy,
    Scenario,
    /// The CustomResourceDefinitions of ScalingPolicy and NodePoolPolicy, in YAML
    #[cfg(feature = "connectors")]
    Crds,
}

/// A document is one item, or a list of them.
#[derive(schemars::JsonSchema)]
#[schemars(untagged, rename = "{T}Document")]
#[expect(dead_code, reason = "only its schema is used")]
enum Document<T> {
    One(T),
    Many(Vec<T>),
}

pub(crate) fn run(args: Args) -> anyhow::Result<()> {
    // Draft 7 is the one that every editor reads.
    let generator = SchemaSettings::draft07().into_generator();
    let schema = match args.format {
        Format::Policy => generator.into_root_schema_for::<Document<Policy>>(),
        Format::Scenario => generator.into_root_schema_for::<Document<Scenario>>(),
        #[cfg(feature = "connectors")]
        Format::Crds => {
            let documents = crate::operator::definitions().map(|definition| crate::import::yaml(&definition));
            let documents = documents.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
            return Ok(write!(io::stdout(), "{}", documents.join("---\n"))?);
        }
    };
    Ok(writeln!(io::stdout(), "{:#}", schema.as_value())?)
}
