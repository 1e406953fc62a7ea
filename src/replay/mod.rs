//! The core on a virtual clock: lines of input in, lines of commands out, in constant memory.

mod export;
mod line;

use std::io::{self, BufRead, Write};

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

pub use self::export::Exporter;
use self::line::{Clock, Line};
use crate::core::Engine;
use crate::core::input::{Accepted, Message, Rejection};
use crate::core::record::{ClusterEvent, Record};
use crate::core::state::LOOKAHEAD;
use crate::core::time::Timestamp;

/// Room for the largest payload, even with every byte escaped.
pub const LINE_BYTES: usize = 8 << 20;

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
    at_text: Vec<u8>,
    /// Messages have come at `at`, and the core has not decided since.
    in_batch: bool,
    /// Messages with their lines, held back so that their targets can be fetched together.
    queued: Vec<(u64, Result<Accepted, Rejection>)>,
    log: Vec<Record>,
}

impl<W: Write, R: FnMut(u64, &Rejection)> Replay<W, R> {
    /// With `every_decision`, holds, cooldowns and shadow commands come out beside the commands.
    pub fn new(engine: Engine, out: W, every_decision: bool, on_rejection: R) -> Self {
        let engine = if every_decision { engine } else { engine.with_brief_holds() };
        let (clock, at, at_text, in_batch, queued, log) = Default::default();
        Self {
            engine,
            out,
            on_rejection,
            every_decision,
            clock,
            line_number: 1,
            at,
            at_text,
            in_batch,
            queued,
            log,
        }
    }

    pub fn run(mut self, mut input: impl BufRead) -> Result<(), Error> {
        let mut unfinished = Vec::new();
        loop {
            let chunk = input.fill_buf().map_err(|error| self.bad(error))?;
            let (length, mut start) = (chunk.len(), 0);
            if length == 0 {
                break;
            }
            for end in memchr::memchr_iter(b'\n', chunk) {
                if unfinished.is_empty() {
                    self.line(&chunk[start..end])?;
                } else {
                    unfinished.extend(&chunk[start..end]);
                    self.line(&std::mem::take(&mut unfinished))?;
                }
                start = end + 1;
            }
            unfinished.extend(&chunk[start..]);
            if unfinished.len() > LINE_BYTES {
                return Err(self.bad("longer than the limit of 8 MiB"));
            }
            input.consume(length);
        }
        self.line(&unfinished)?;
        self.end_batch()?;
        Ok(self.out.flush()?)
    }

    fn bad(&self, cause: impl ToString) -> Error {
        Error::BadLine { number: self.line_number, cause: cause.to_string() }
    }

    fn line(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let bytes = bytes.trim_ascii();
        match self.usual_message(bytes) {
            Some((at, mut accepted)) => {
                self.move_to(at)?;
                accepted.message.received = self.at;
                self.enqueue(Ok(accepted))?;
            }
            None if bytes.is_empty() => {}
            None => self.any_line(std::str::from_utf8(bytes).map_err(|_| self.bad("not UTF-8"))?)?,
        }
        self.line_number += 1;
        Ok(())
    }

    /// Reads the data once, where parsing the line and then the message would read it twice.
    fn usual_message<'a>(&self, bytes: &'a [u8]) -> Option<(&'a [u8], Accepted)> {
        let (at, subject, data) = line::split_usual(bytes)?;
        Some((at, Message::new(subject, Bytes::copy_from_slice(data), self.at).parse().ok()?))
    }

    fn any_line(&mut self, text: &str) -> Result<(), Error> {
        let line: Line<'_, &RawValue> = serde_json::from_str(text).map_err(|error| {
            let cause = error.to_string().replace(" at line 1 column", " at column");
            self.bad(format_args!("{cause}; each line is one JSON object with `at`"))
        })?;
        self.move_to(line.at.get().as_bytes())?;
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
                self.enqueue(Message::new(&*subject.0, payload, time).parse())?
            }
            (Some(_), None, _) => return Err(self.bad("`subject` has no `data`")),
            (None, Some(_), _) => return Err(self.bad("`data` has no `subject`")),
            (None, None, Some(ClusterEvent::Decided)) => self.decide(time)?,
            (None, None, Some(mark)) => {
                self.ingest_queued()?;
                self.engine.mark(mark, time, &mut self.log);
                self.in_batch = true;
            }
            (None, None, None) => {
                self.decide(time)?;
                writeln!(self.out, "{text}")?;
                self.out.flush()?;
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, parsed: Result<Accepted, Rejection>) -> io::Result<()> {
        self.in_batch = true;
        self.queued.push((self.line_number, parsed));
        if self.queued.len() < LOOKAHEAD { Ok(()) } else { self.ingest_queued() }
    }

    fn ingest_queued(&mut self) -> io::Result<()> {
        self.engine
            .state()
            .targets
            .prefetch_named(self.queued.iter().filter_map(|(_, parsed)| Some(&parsed.as_ref().ok()?.target)));
        for (line_number, parsed) in self.queued.drain(..) {
            let start = self.log.len();
            self.engine.ingest_parsed(parsed, &mut self.log);
            if let [Record::Rejected(rejection)] = &self.log[start..] {
                (self.on_rejection)(line_number, rejection);
            }
        }
        self.report()
    }

    fn move_to(&mut self, text: &[u8]) -> Result<(), Error> {
        if text == self.at_text && !text.is_empty() {
            return Ok(());
        }
        let at: Timestamp = serde_json::from_slice(text).map_err(|error| {
            let cause = error.to_string();
            self.bad(format_args!("at: {}", cause.split(" at line ").next().unwrap_or_default()))
        })?;
        if at == Timestamp::NEVER {
            return Err(self.bad(format_args!(
                "at: {} is past the year 9999; is it in milliseconds?",
                text.escape_ascii()
            )));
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
        text.clone_into(&mut self.at_text);
        Ok(())
    }

    fn end_batch(&mut self) -> io::Result<()> {
        if self.in_batch && self.clock == Clock::Virtual {
            self.decide(self.at)
        } else {
            self.ingest_queued()
        }
    }

    fn decide(&mut self, now: Timestamp) -> io::Result<()> {
        self.ingest_queued()?;
        self.in_batch = false;
        self.engine.decide(now, &mut self.log);
        self.report()
    }

    fn report(&mut self) -> io::Result<()> {
        for record in &self.log {
            let Record::Decision { time, target, decision } = record else { continue };
            if let Some(command) = record.command() {
                write_line(&mut self.out, *time, format_args!("command.{target}"), command)?;
            } else if self.every_decision {
                write_line(&mut self.out, *time, format_args!("decision.{target}"), decision)?;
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
