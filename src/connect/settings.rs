//! The settings file, which has a section for each connector.

use std::path::Path;

use serde::Deserialize;

use super::clouds::{auto_scaling, placeholders};
use super::sources::{http, jetstream, kafka, otlp, pods, postgres, prometheus, rabbitmq, redis, sqs};
use super::{hook, kubernetes, nomad};
use crate::core::problem::{self, Problem};
use crate::files::{BadFile, Documents};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub nomad: nomad::Settings,
    pub kubernetes: kubernetes::Settings,
    pub prometheus: prometheus::Settings,
    pub rabbitmq: rabbitmq::Settings,
    pub jetstream: jetstream::Settings,
    pub redis: redis::Settings,
    pub sqs: sqs::Settings,
    pub kafka: kafka::Settings,
    pub postgres: postgres::Settings,
    pub http: http::Settings,
    pub pods: pods::Settings,
    pub otlp: otlp::Settings,
    pub(crate) aws: auto_scaling::TargetSettings,
    pub(crate) placeholders: placeholders::Settings,
    pub exec: Vec<hook::Exec>,
    pub webhook: Vec<hook::Webhook>,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self, BadFile> {
        let documents = Documents::read(path)?;
        documents.values.iter().for_each(super::secrets::withhold_named_in);
        match documents.values.as_slice() {
            [] => Ok(Self::default()),
            [only] => Self::from_value(only).map_err(|problem| documents.locate(0, &problem)),
            _ => Err(documents.locate(1, &Problem::new("settings are one YAML document"))),
        }
    }

    pub(crate) fn from_value(written: &serde_json::Value) -> Result<Self, Problem> {
        let mut settings: Self = problem::typed(written).map_err(discreet)?;
        settings.kubernetes.written_pools = written["kubernetes"]["pools"].clone();
        settings.nomad.written_pools = written["nomad"]["pools"].clone();
        Ok(settings)
    }
}

/// Serde quotes a value of the wrong type, and here that may be a URL with its password.
fn discreet(mut problem: Problem) -> Problem {
    if let Some((_, expected)) =
        problem.message.rsplit_once(", expected").filter(|_| problem.message.starts_with("invalid type"))
    {
        problem.message =
            format!("expected{}", if expected.starts_with(" struct") { " a mapping" } else { expected });
    }
    problem
}
