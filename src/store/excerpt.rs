//! Cutting a snapshot down to the targets that a question is about, before it is decoded. Skipping
//! MessagePack is many times quicker than building the state that it stands for.

use std::io::Read;

use anyhow::{Result, bail, ensure};
use memchr::memmem::Finder;
use rmp::decode::{LenError, MessageLen, read_array_len, read_map_len};
use rmp::encode::{write_array_len, write_map_len, write_nil, write_str};

use crate::core::name::Name;

/// What is read at a time. It stays in the processor's cache, as the whole would not.
const BLOCK: usize = 1 << 18;
/// The longest head of a map or an array.
const HEAD: usize = 5;

/// Keeps the targets that mention one of `names`, or a group of one: those themselves, and whatever
/// has a policy or a task in such a pool. Each other target's slot is left empty, so ids stand.
pub(crate) fn excerpt(state: impl Read, names: &[Name]) -> Result<Vec<u8>> {
    let mut needles = Vec::new();
    for name in names {
        needles.extend([encoded(name)?, format!("{name}/").into_bytes()]);
    }
    let finders: Vec<Finder<'_>> = needles.iter().map(Finder::new).collect();
    let (mut state, mut out) = (Values { source: state, buffer: Vec::new(), taken: 0 }, Vec::new());
    let (targets, digests) = (encoded("targets")?, [encoded("ids")?, encoded("repeats")?]);
    let fields = state.head(|bytes| Ok(read_map_len(bytes)?))?;
    write_map_len(&mut out, fields)?;
    for _ in 0..fields {
        let key = state.value()?.to_vec();
        out.extend(&key);
        if key == targets {
            // A pair: the slots, and then those that are free.
            write_array_len(&mut out, state.head(|bytes| Ok(read_array_len(bytes)?))?)?;
            let slots = state.head(|bytes| Ok(read_array_len(bytes)?))?;
            write_array_len(&mut out, slots)?;
            for _ in 0..slots {
                match state.value()? {
                    slot if finders.iter().any(|finder| finder.find(slot).is_some()) => out.extend(slot),
                    _ => write_nil(&mut out)?,
                }
            }
        }
        match state.value()? {
            // Only new input is checked against these.
            _ if digests.contains(&key) => drop(write_array_len(&mut out, 0)?),
            value => out.extend(value),
        }
    }
    // The checksum is at the end.
    while state.read_more()? {}
    Ok(out)
}

fn encoded(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write_str(&mut bytes, text)?;
    Ok(bytes)
}

/// MessagePack, a value at a time.
struct Values<R> {
    source: R,
    buffer: Vec<u8>,
    taken: usize,
}

impl<R: Read> Values<R> {
    /// At least doubles what is unread, so that a large value is not scanned many times. False at the end.
    fn read_more(&mut self) -> Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        let wanted = BLOCK.max(self.buffer.len());
        self.buffer.reserve(wanted);
        Ok(self.source.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? > 0)
    }

    fn head(&mut self, read: impl FnOnce(&mut &[u8]) -> Result<u32>) -> Result<u32> {
        if self.buffer.len() - self.taken < HEAD {
            self.read_more()?;
        }
        let mut rest = &self.buffer[self.taken..];
        let length = read(&mut rest)?;
        self.taken = self.buffer.len() - rest.len();
        Ok(length)
    }

    fn value(&mut self) -> Result<&[u8]> {
        loop {
            match MessageLen::len_of(&self.buffer[self.taken..]) {
                Ok(length) if self.taken + length <= self.buffer.len() => {
                    self.taken += length;
                    return Ok(&self.buffer[self.taken - length..self.taken]);
                }
                Ok(_) | Err(LenError::Truncated(_)) => ensure!(self.read_more()?, "it is cut short"),
                Err(LenError::ParseError) => bail!("it is not MessagePack"),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::input::Message;
    use crate::core::time::Timestamp;
    use crate::core::{Engine, snapshot};

    #[test]
    fn an_excerpt_of_a_pool_has_its_groups_and_what_runs_in_it() {
        let mut engine = Engine::new();
        for (subject, payload) in [
            ("policy.batch", r#"{"groups": [{"name": "small", "resources": {"cpu": 4}, "max": 9}]}"#),
            ("task.other", r#"{"task": "batch-1", "state": "running"}"#),
            ("task.jobs", r#"{"task": "a", "state": "pending", "pool": "batch"}"#),
            ("policy.web", r#"{"max": 9, "pool": "batch", "resources": {"cpu": 1}}"#),
        ] {
            engine.ingest(Message::new(subject, payload, Timestamp::EPOCH), &mut Vec::new());
        }
        // One target alone is longer than a block.
        for task in 0..2000 {
            let payload =
                format!(r#"{{"task": "{task}", "state": "pending", "pool": "batch", "id": "{task}"}}"#);
            engine.ingest(Message::new("task.jobs", payload, Timestamp::EPOCH), &mut Vec::new());
        }
        let (mut whole, names) = (Vec::new(), ["batch".parse().unwrap()]);
        snapshot::write(engine.state(), &mut whole).unwrap();
        assert!(whole.len() > BLOCK && excerpt(&whole[..whole.len() - 1], &names).is_err());
        let part = snapshot::read(snapshot::FORMAT, &*excerpt(&*whole, &names).unwrap()).unwrap();
        assert_eq!(part.targets.named("jobs").unwrap().counts().pending, 2001);
        let kept =
            ["batch", "batch/small", "jobs", "web", "other"].map(|name| part.targets.named(name).is_some());
        assert_eq!(kept, [true, true, true, true, false]);
    }
}
