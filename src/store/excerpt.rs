//! Cutting a snapshot down to the targets that a question is about, before it is decoded. Skipping
//! MessagePack is many times quicker than building the state that it stands for.

use anyhow::{Result, anyhow};
use memchr::memmem::Finder;
use rmp::decode::{MessageLen, read_array_len, read_map_len};
use rmp::encode::{write_array_len, write_map_len, write_nil, write_str};

use crate::core::name::Name;

/// Keeps the targets that mention one of `names`, or a group of one: those themselves, and whatever
/// has a policy or a task in such a pool. Each other target's slot is left empty, so ids stand.
pub(crate) fn excerpt(mut state: &[u8], names: &[Name]) -> Result<Vec<u8>> {
    let mut needles = Vec::new();
    for name in names {
        needles.extend([encoded(name)?, format!("{name}/").into_bytes()]);
    }
    let finders: Vec<Finder<'_>> = needles.iter().map(Finder::new).collect();
    let (mut out, targets) = (Vec::new(), encoded("targets")?);
    let fields = read_map_len(&mut state)?;
    write_map_len(&mut out, fields)?;
    for _ in 0..fields {
        let key = take_value(&mut state)?;
        out.extend(key);
        if key == targets {
            // A pair: the slots, and then those that are free.
            write_array_len(&mut out, read_array_len(&mut state)?)?;
            let slots = read_array_len(&mut state)?;
            write_array_len(&mut out, slots)?;
            for _ in 0..slots {
                match take_value(&mut state)? {
                    slot if finders.iter().any(|finder| finder.find(slot).is_some()) => out.extend(slot),
                    _ => write_nil(&mut out)?,
                }
            }
        }
        out.extend(take_value(&mut state)?);
    }
    Ok(out)
}

fn encoded(text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    write_str(&mut bytes, text)?;
    Ok(bytes)
}

fn take_value<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = MessageLen::len_of(bytes).map_err(|error| anyhow!("it is not MessagePack: {error:?}"))?;
    bytes.split_off(..length).ok_or_else(|| anyhow!("it is cut short"))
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
        let mut whole = Vec::new();
        snapshot::write(engine.state(), &mut whole).unwrap();
        let part = snapshot::read(snapshot::FORMAT, &*excerpt(&whole, &["batch".parse().unwrap()]).unwrap())
            .unwrap();
        let kept =
            ["batch", "batch/small", "jobs", "web", "other"].map(|name| part.targets.named(name).is_some());
        assert_eq!(kept, [true, true, true, true, false]);
    }
}
