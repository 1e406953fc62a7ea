//! The connectors that hold capacity on a cloud with no pool.

use anyhow::Result;

use super::{Ready, named, ready};
use crate::connect::clouds::auto_scaling;
use crate::connect::clouds::placeholders::Placeholders;
use crate::connect::reload::{Live, SettingsFile};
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
    pub(super) async fn prepare(self, all: Settings, file: SettingsFile) -> Result<Ready> {
        match self {
            Self::Aws { target, region } => fleets(all, file, move |Settings { mut aws, .. }| {
                aws.targets.extend(target.iter().cloned());
                aws.region = region.clone().map(Into::into).or(aws.region);
                aws
            }),
            Self::Placeholders => {
                let live = Live::new(Placeholders::new(all.placeholders).await?);
                Ok(ready(async move |link| {
                    let take =
                        async |all: Settings| live.get().with(all.placeholders).map(|next| live.set(next));
                    file.follow(&link.health, Placeholders::run(live.clone(), link.clone()), take).await;
                }))
            }
        }
    }
}

#[cfg(feature = "aws")]
fn fleets(
    all: Settings,
    file: SettingsFile,
    with_flags: impl Fn(Settings) -> auto_scaling::TargetSettings + 'static,
) -> Result<Ready> {
    use auto_scaling::targets::Fleets;

    let live = Live::new(Fleets::new(with_flags(all))?);
    Ok(ready(async move |link| {
        let take = async |all| Fleets::new(with_flags(all)).map(|next| live.set(next));
        file.follow(&link.health, Fleets::run(live.clone(), link.clone()), take).await;
    }))
}

#[cfg(not(feature = "aws"))]
fn fleets(
    _: Settings,
    _: SettingsFile,
    _: impl Fn(Settings) -> auto_scaling::TargetSettings,
) -> Result<Ready> {
    anyhow::bail!(auto_scaling::UNBUILT)
}
