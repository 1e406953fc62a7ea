//! Getting logged commands into NATS.

use std::collections::HashMap;

use async_nats::jetstream::message::PublishMessage;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Server;
use super::writer::Unpublished;
use crate::bus::Bus;
use crate::core::name::Name;
use crate::core::record::Command;
use crate::store::{Reader, Selection};

const LOOKUPS_AT_ONCE: usize = 100;
/// Room for the `Nats-Msg-Id` header, which counts towards `max_payload`.
const HEADER_BYTES: usize = 80;

pub(super) async fn publish(server: &Server, commands: Vec<Command>) -> anyhow::Result<()> {
    let room = server.bus.client.max_payload().saturating_sub(HEADER_BYTES);
    let mut messages = Vec::with_capacity(commands.len());
    for command in commands {
        let (subject, id) = (format!("command.{}", command.target), command.id.to_string());
        tracing::debug!("{}: {} to {}: {}", command.target, command.from, command.to, command.reason.text);
        match payload_within(command, room)? {
            Some(payload) => {
                messages.push((subject, PublishMessage::build().payload(payload.into()).message_id(id)))
            }
            // Trying again could never work, and would hold up every other target.
            None => tracing::error!("{subject} was not sent: raise NATS's max_payload"),
        }
    }
    let count = messages.len() as u64;
    server.bus.send_all(messages).await?;
    server.vitals.figures.commands.inc_by(count);
    Ok(())
}

/// The command's JSON in at most `room` bytes. The last names in `remove` are left out first, since
/// the list is in order of preference, and then the reason's words. The log keeps all of it.
fn payload_within(mut command: Command, room: usize) -> serde_json::Result<Option<Vec<u8>>> {
    let whole = serde_json::to_vec(&command)?;
    if whole.len() <= room {
        return Ok(Some(whole));
    }
    let (named, mut excess) = (command.remove.len(), whole.len() - room);
    while excess > 0
        && let Some(name) = command.remove.pop()
    {
        let comma = usize::from(!command.remove.is_empty());
        excess = excess.saturating_sub(serde_json::to_vec(&name)?.len() + comma);
    }
    let text = &mut command.reason.text;
    text.truncate(text.floor_char_boundary(text.len().saturating_sub(excess)));
    tracing::warn!(
        "the command for {} is over NATS's max_payload, so it is cut short and names {} of {named} to remove",
        command.target,
        command.remove.len()
    );
    Ok(Some(serde_json::to_vec(&command)?).filter(|payload| payload.len() <= room))
}

pub(super) async fn unpublished(reader: &mut Reader) -> anyhow::Result<Vec<Unpublished>> {
    let mut commands = Vec::new();
    let selection = Selection { kinds: vec!["scaling.commanded"], ..Selection::after(reader.head.published) };
    let scan = reader.scan(&selection, |entry| {
        commands.extend(entry.record.command().map(|command| (entry.position, command.clone())));
        Ok(())
    });
    scan.await.map(|()| commands)
}

pub(super) async fn held_generations(
    bus: &Bus,
    commands: &[Unpublished],
) -> anyhow::Result<HashMap<Name, Option<u64>>> {
    let targets = commands.iter().map(|(_, command)| command.target.clone()).unique();
    let look_up = |target: Name| async {
        let generation = bus.last_command(&target).await?.map(|command| command.generation);
        Ok((target, generation))
    };
    stream::iter(targets).map(look_up).buffer_unordered(LOOKUPS_AT_ONCE).try_collect().await
}
