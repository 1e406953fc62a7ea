//! Plays a script: jumps from one instant at which something is due to the next.

use std::collections::BTreeSet;

use super::expect::{Failure, Witness};
use super::fleet::Fleet;
use super::script::{Action, Script};
use crate::core::Engine;
use crate::core::input::{Accepted, Message, Rejection};
use crate::core::record::{ClusterEvent, Record};
use crate::core::time::{Span, Timestamp};
use crate::plugins;

/// The expectations that fail at the first instant at which any does. Later ones would only echo them.
pub fn run(script: &Script) -> Vec<Failure> {
    let mut stage = Stage::new(script);
    // Each cue's next time, its place in the file, and how often it has published.
    let mut agenda: BTreeSet<(Span, usize, u64)> =
        script.cues.iter().enumerate().map(|(index, cue)| (cue.at, index, 0)).collect();
    while let Some(&(offset, ..)) = agenda.first() {
        let now = script.start + offset;
        stage.run_until(now);
        let mut expectations = Vec::new();
        while agenda.first().is_some_and(|(next, ..)| *next == offset)
            && let Some((_, index, mut published)) = agenda.pop_first()
        {
            let cue = &script.cues[index];
            match &cue.action {
                Action::Publish { subject, payload, times } => {
                    for _ in 0..*times {
                        published += 1;
                        let numbered = |text: &str| text.replace("{n}", &published.to_string());
                        stage.publish(Message::new(numbered(subject), numbered(payload), now));
                    }
                }
                Action::Outage(length) => stage.go_down(now, now + *length),
                Action::Expect { targets, rejected } => expectations.push((targets, rejected)),
            }
            agenda.extend(
                cue.every
                    .map(|every| (offset + every, index, published))
                    .filter(|(next, ..)| *next <= cue.until),
            );
        }
        stage.settle(now);
        let check = |(targets, rejected): (&Vec<_>, &Option<_>)| {
            stage.witness.check(&stage.engine, targets, *rejected, now)
        };
        let failures: Vec<Failure> = expectations.into_iter().flat_map(check).collect();
        if !failures.is_empty() {
            return failures;
        }
    }
    Vec::new()
}

struct Stage<'a> {
    engine: Engine,
    fleet: Fleet,
    witness: Witness<'a>,
    /// Published, and not yet delivered.
    inbox: Vec<Result<Accepted, Rejection>>,
    /// Kept only where an outage will need it.
    log: Option<Vec<Record>>,
    down_until: Option<Timestamp>,
    start: Timestamp,
}

impl<'a> Stage<'a> {
    fn new(script: &'a Script) -> Self {
        let (mut fleet, start) = (Fleet::default(), script.start);
        for (target, settings) in &script.fleet {
            match script.groups.get(target) {
                Some((pool, group)) => fleet.add_group(pool, group, settings.clone(), start),
                None => fleet.add_service(target, settings.clone(), start),
            }
        }
        let log = script.cues.iter().any(|cue| matches!(cue.action, Action::Outage(_))).then(Vec::new);
        let (engine, witness) = (plugins::new_engine(), Witness::new(script));
        let mut stage = Self { engine, fleet, witness, inbox: Vec::new(), log, down_until: None, start };
        for (name, policy) in &script.policies {
            stage.publish(Message::new(format!("policy.{name}"), policy.clone(), start));
        }
        stage.hear_fleet(start);
        stage
    }

    fn publish(&mut self, message: Message) {
        let parsed = message.parse();
        parsed.iter().for_each(|accepted| self.fleet.overhear(accepted));
        self.inbox.push(parsed);
    }

    fn hear_fleet(&mut self, now: Timestamp) {
        self.inbox.extend(std::iter::from_fn(|| self.fleet.pop_due(now)).map(Message::parse));
    }

    /// Does all that is due before `now`, and opens the batch of `now`.
    fn run_until(&mut self, now: Timestamp) {
        loop {
            let own = match self.down_until {
                None if !self.inbox.is_empty() => Some(self.start),
                None => self.engine.next_deadline(),
                back_at => back_at,
            };
            let Some(next) = own.into_iter().chain(self.fleet.next_due()).min().filter(|next| *next < now)
            else {
                break;
            };
            self.settle(next);
        }
        self.hear_fleet(now);
    }

    /// What was published before the outage's step is still delivered.
    fn go_down(&mut self, now: Timestamp, until: Timestamp) {
        self.settle(now);
        self.down_until = self.down_until.max(Some(until));
    }

    /// Delivers and decides at `now`, until the fleet has no more to say.
    fn settle(&mut self, now: Timestamp) {
        self.hear_fleet(now);
        let mut records = Vec::new();
        if self.down_until.take_if(|until| *until <= now).is_some() {
            self.engine = plugins::new_engine();
            self.log.iter().flatten().for_each(|record| self.engine.apply(record));
            self.engine.mark(ClusterEvent::Started, now, &mut records);
        }
        while self.down_until.is_none() {
            for parsed in self.inbox.drain(..) {
                self.engine.ingest_parsed(parsed, &mut records);
            }
            self.witness.see(&self.engine, &[]);
            self.engine.decide(now, &mut records);
            self.witness.see(&self.engine, &records);
            records.iter().filter_map(Record::command).for_each(|command| self.fleet.obey(command));
            match &mut self.log {
                Some(log) => log.append(&mut records),
                None => records.clear(),
            }
            self.hear_fleet(now);
            if self.inbox.is_empty() {
                break;
            }
        }
    }
}
