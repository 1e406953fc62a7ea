//! The real core as a controller. News goes in already parsed, since JSON would be most of the work.

use bytes::Bytes;

use crate::core::Engine;
use crate::core::input::{Accepted, Input, Message, PlatformReport, ReportStatus};
use crate::core::name::{Name, Text};
use crate::core::number::Count;
use crate::core::record::{Command, Decision, Record};
use crate::core::time::Timestamp;
use crate::plugins;

pub(crate) struct Driver {
    engine: Engine,
    log: Vec<Record>,
    /// Things that a user would see in the log and should hear of, each once.
    warnings: Vec<String>,
}

impl Default for Driver {
    fn default() -> Self {
        Self { engine: plugins::new_engine().with_brief_holds(), log: Vec::new(), warnings: Vec::new() }
    }
}

impl Driver {
    pub(crate) fn tell(&mut self, target: &Name, input: Input, now: Timestamp) {
        self.tell_dated(target, input, None, now);
    }

    pub(crate) fn tell_dated(
        &mut self,
        target: &Name,
        input: Input,
        stated_time: Option<Timestamp>,
        now: Timestamp,
    ) {
        let message = Message::new("", Bytes::new(), now);
        self.retell(Accepted {
            message,
            target: target.clone(),
            input,
            id: None,
            stated_time,
            authorship: None,
        });
    }

    pub(crate) fn retell(&mut self, accepted: Accepted) {
        self.engine.ingest_parsed(Ok(accepted), &mut self.log);
    }

    pub(crate) fn observed(&mut self, target: &Name, count: u32, now: Timestamp) {
        self.report(target, ReportStatus::Observed, None, Some(Count(count)), now);
    }

    /// The commands that are due. The platform accepts each at once.
    pub(crate) fn decide(&mut self, now: Timestamp) -> Vec<Command> {
        self.decide_and_answer(ReportStatus::Applied, now)
    }

    /// The commands that are due. The platform gives each the same answer, at once.
    pub(crate) fn decide_and_answer(&mut self, answer: ReportStatus, now: Timestamp) -> Vec<Command> {
        self.engine.decide(now, &mut self.log);
        let mut commands = Vec::new();
        for record in self.log.drain(..) {
            match record {
                Record::Decision { decision: Decision::Commanded(sent), .. } => commands.push(sent.command),
                Record::Rejected(rejection) if self.warnings.is_empty() => {
                    self.warnings.push(format!("Events were rejected: {}.", rejection.cause));
                }
                _ => {}
            }
        }
        for command in &commands {
            self.report(&command.target, answer, Some(command.generation), None, now);
        }
        commands
    }

    pub(crate) fn wakes_at(&self) -> Timestamp {
        self.engine.next_deadline().unwrap_or(Timestamp::NEVER)
    }

    pub(crate) fn into_warnings(self) -> Vec<String> {
        self.warnings
    }

    fn report(
        &mut self,
        target: &Name,
        status: ReportStatus,
        generation: Option<u64>,
        count: Option<Count>,
        now: Timestamp,
    ) {
        let report = PlatformReport { status, command: None, generation, count, ..PlatformReport::default() };
        self.tell(target, Input::Scaling(report.into()), now);
    }
}

/// The name of a task or node: `t7`.
pub(crate) fn numbered(prefix: char, number: usize) -> Text {
    compact_str::format_compact!("{prefix}{number}").parse().expect("a letter and digits are valid text")
}
