//! Writing a log in the replay format.

use std::io::{self, Write};

use super::line::{Clock, Line, Subject};
use crate::core::input::Message;
use crate::core::record::Record;
use crate::core::time::Timestamp;

/// Takes a log's records in order, and writes what it takes to reach the same decisions.
#[derive(Debug)]
pub struct Exporter<W> {
    out: W,
    /// The last line's time. Lines never go back, though a backlog's arrivals do.
    at: Option<Timestamp>,
}

impl<W: Write> Exporter<W> {
    pub fn new(out: W) -> Self {
        Self { out, at: None }
    }

    pub fn into_inner(self) -> W {
        self.out
    }

    /// Decisions are left out: replaying makes them again.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        match record {
            Record::Input(accepted) => self.message(&accepted.message),
            Record::Rejected(rejection) => self.message(&rejection.message),
            Record::Cluster { time, event } => {
                self.line(*time, Line { mark: Some(event.clone()), ..Line::default() })
            }
            Record::Decision { .. } => Ok(()),
        }
    }

    fn message(&mut self, message: &Message) -> io::Result<()> {
        let mut line = Line { subject: Some(Subject(message.subject.as_str().into())), ..Line::default() };
        match std::str::from_utf8(&message.payload) {
            Ok(text) => {
                line.data = serde_json::from_str(text).ok().filter(|_| !text.trim().contains(['\n', '\r']));
                line.raw = line.data.is_none().then_some(text.into());
            }
            Err(_) => line.base64 = Some(data_encoding::BASE64.encode(&message.payload)),
        }
        self.line(message.received, line)
    }

    fn line(&mut self, time: Timestamp, mut line: Line<'_, Timestamp>) -> io::Result<()> {
        line.clock = self.at.is_none().then_some(Clock::Logged);
        line.at = self.at.map_or(time, |last| last.max(time));
        line.received = (time < line.at).then_some(time);
        self.at = Some(line.at);
        serde_json::to_writer(&mut self.out, &line)?;
        self.out.write_all(b"\n")
    }
}
