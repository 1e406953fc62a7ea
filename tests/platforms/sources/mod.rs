//! Each source of metrics, against its server or the nearest thing to it that can be installed.

mod http;
mod kafka;
mod otlp;
mod pods;
mod postgres;
mod redis;
mod sqs;
