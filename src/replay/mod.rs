//! The core on a virtual clock: lines of input in, lines of commands out, in constant memory.

mod export;
mod line;

use std::io::{self, BufRead, Read, Write};

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

pub use self::export::Exporter;
use self::line::{Clock, Line};
use crate::core::Engine;
use crate::core::input::{Message, Rejection};
use crate::core::record::{Mark, Record};
use crate::core::time::Timestamp;

/// Room for the largest payload, even with every byte escaped.
pub const LINE_BYTES: u64 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("line {number}: {cause}")]
    BadLine { number: u64, cause: String },
    #[error(transparent)]
    Output(#[from] io::Error),
}

pub struct Replay<W, R> {
    engine: Engine,
    out: W,
    /// Told of each rejected message, with its line.
    on_rejection: R,
    every_decision: bool,
    clock: Clock,
    line_number: u64,
    at: Timestamp,
    at_text: String,
    /// Messages have come at `at`, and the core has not decided since.
    in_batch: bool,
    log: Vec<Record>,
}

impl<W: Write, R: FnMut(u64, &Rejection)> Replay<W, R> {
    /// With `every_decision`, holds, cooldowns and shadow commands come out beside the commands.
    pub fn new(engine: Engine, out: W, every_decision: bool, on_rejection: R) -> Self {
        let (clock, line_number, at, at_text, in_batch, log) = Default::default();
        Self { engine, out, on_rejection, every_decision, clock, line_number, at, at_text, in_batch, log }
    }

    pub fn run(mut self, mut input: impl BufRead) -> Result<(), Error> {
        let mut bytes = Vec::new();
        loop {
            self.line_number += 1;
            bytes.clear();
            let read = input.by_ref().take(LINE_BYTES + 1).read_until(b'\n', &mut bytes);
            match read.map_err(|error| self.bad(error))? as u64 {
                0 => break,
                length if length > LINE_BYTES => return Err(self.bad("longer than the limit of 8 MiB")),
                _ => {
                    self.line(std::str::from_utf8(bytes.trim_ascii()).map_err(|_| self.bad("not UTF-8"))?)?
                }
            }
        }
        self.end_batch()?;
        Ok(self.out.flush()?)
    }

    fn bad(&self, cause: impl ToString) -> Error {
        Error::BadLine { number: self.line_number, cause: cause.to_string() }
    }

    fn line(&mut self, text: &str) -> Result<(), Error> {
        if text.is_empty() {
            return Ok(());
        }
        let line: Line<'_, &RawValue> = serde_json::from_str(text).map_err(|error| {
            let cause = error.to_string().replace(" at line 1 column", " at column");
            self.bad(format_args!("{cause}; each line is one JSON object with `at`"))
        })?;
        if line.at.get() != self.at_text {
            self.move_to(line.at)?;
        }
        self.clock = line.clock.unwrap_or(self.clock);
        let time = line.received.map_or(self.at, |received| received.min(self.at));
        let payload = match (line.data, line.raw, line.base64) {
            (Some(data), ..) => Some(Bytes::copy_from_slice(data.get().as_bytes())),
            (_, Some(raw), _) => Some(raw.into_owned().into()),
            (.., Some(encoded)) => {
                Some(data_encoding::BASE64.decode(encoded.as_bytes()).map_err(|e| self.bad(e))?.into())
            }
            _ => None,
        };
        match (line.subject, payload, line.mark) {
            (Some(subject), Some(payload), _) => {
                self.engine.ingest(Message::new(&*subject.0, payload, time), &mut self.log);
                self.in_batch = true;
            }
            (Some(_), None, _) => return Err(self.bad("`subject` has no `data`")),
            (None, Some(_), _) => return Err(self.bad("`data` has no `subject`")),
            (None, None, Some(Mark::Decided)) => self.decide(time)?,
            (None, None, Some(mark)) => {
                self.engine.mark(mark, time, &mut self.log);
                self.in_batch = true;
            }
            (None, None, None) => {
                self.decide(time)?;
                writeln!(self.out, "{text}")?;
                self.out.flush()?;
            }
        }
        Ok(self.report()?)
    }

    fn move_to(&mut self, text: &RawValue) -> Result<(), Error> {
        let at: Timestamp = serde_json::from_str(text.get()).map_err(|error| {
            let cause = error.to_string();
            self.bad(format_args!("at: {}", cause.split(" at line ").next().unwrap_or_default()))
        })?;
        if at == Timestamp::NEVER {
            return Err(self.bad(format_args!("at: {text} is past the year 9999; is it in milliseconds?")));
        }
        if at < self.at {
            return Err(
                self.bad(format_args!("at: {at} is before the previous line's {}; sort the lines", self.at))
            );
        }
        if at > self.at {
            self.end_batch()?;
            while let Some(deadline) =
                self.engine.next_deadline().filter(|due| self.clock == Clock::Virtual && *due < at)
            {
                self.decide(deadline)?;
            }
        }
        self.at = at;
        text.get().clone_into(&mut self.at_text);
        Ok(())
    }

    fn end_batch(&mut self) -> io::Result<()> {
        if self.in_batch && self.clock == Clock::Virtual { self.decide(self.at) } else { Ok(()) }
    }

    fn decide(&mut self, now: Timestamp) -> io::Result<()> {
        self.in_batch = false;
        self.engine.decide(now, &mut self.log);
        self.report()
    }

    fn report(&mut self) -> io::Result<()> {
        for record in &self.log {
            match record {
                Record::Rejected(rejection) => (self.on_rejection)(self.line_number, rejection),
                Record::Decision { time, target, decision } => match record.command() {
                    Some(command) => {
                        write_line(&mut self.out, *time, format_args!("command.{target}"), command)?
                    }
                    None if self.every_decision => {
                        write_line(&mut self.out, *time, format_args!("decision.{target}"), decision)?
                    }
                    None => {}
                },
                _ => {}
            }
        }
        self.log.clear();
        Ok(())
    }
}

/// The subject holds only a kind and a name, so it needs no escaping.
fn write_line(
    out: &mut impl Write,
    at: Timestamp,
    subject: std::fmt::Arguments<'_>,
    data: &impl Serialize,
) -> io::Result<()> {
    write!(out, r#"{{"at":"{at}","subject":"{subject}","data":"#)?;
    serde_json::to_writer(&mut *out, data)?;
    out.write_all(b"}\n")
}
