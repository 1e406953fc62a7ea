//! The connectors that hold capacity on a cloud with no pool.

use anyhow::Result;

use super::{Ready, named, ready};
use crate::connect::clouds::auto_scaling;
use crate::connect::clouds::placeholders::Placeholders;
use crate::connect::settings::Settings;
use crate::core::name::Name;

#[derive(clap::Subcommand)]
pub(super) enum Connector {
    /// Follow and scale AWS Auto Scaling groups that are in no pool. Reads the usual AWS_* variables
    Aws {
        /// An Auto Scaling group to opt in
        #[arg(long, value_name = "NAME=GROUP", value_parser = named)]
        target: Vec<(Name, String)>,
        /// The groups' region, in place of AWS_REGION
        #[arg(long)]
        region: Option<String>,
    },
    /// Hold low-priority pods, so that Karpenter or cluster-autoscaler adds nodes ahead of demand
    Placeholders,
}

impl Connector {
    pub(super) async fn prepare(self, mut all: Settings) -> Result<Ready> {
        match self {
            Self::Aws { target, region } => {
                all.aws.targets.extend(target);
                all.aws.region = region.map(Into::into).or(all.aws.region);
                fleets(all.aws)
            }
            Self::Placeholders => {
                let placeholders = Placeholders::new(all.placeholders).await?;
                Ok(ready(async |link| placeholders.run(link).await))
            }
        }
    }
}

#[cfg(feature = "aws")]
fn fleets(settings: auto_scaling::TargetSettings) -> Result<Ready> {
    let fleets = auto_scaling::targets::Fleets::new(settings)?;
    Ok(ready(async |link| fleets.run(link).await))
}

#[cfg(not(feature = "aws"))]
fn fleets(_: auto_scaling::TargetSettings) -> Result<Ready> {
    anyhow::bail!(auto_scaling::UNBUILT)
}
