//! The ways in which vkbuf's sides carry out a list of writes.

use anyhow::Result;
use vkbuf::{Buffer, CommandEncoder, Queue};

use crate::script::{RECORD, Script, Step, Transfer};

/// This many writes in a row to one buffer are a long run, which is worth a `BufferWriter`.
const LONG_RUN: usize = 100;

pub(super) fn to_queue(
    queue: &Queue,
    buffers: &[Buffer],
    writes: &[Transfer],
    data: &[u8],
) -> Result<()> {
    for write in writes {
        queue.write_buffer(&buffers[write.to.buffer], write.to.offset.into(), write.bytes(data))?;
    }
    Ok(())
}

/// Each long run gets a writer of its own, and the other writes go to the queue.
pub(super) fn to_writers(
    queue: &Queue,
    buffers: &[Buffer],
    mut writes: &[Transfer],
    data: &[u8],
) -> Result<()> {
    while let Some(first) = writes.first() {
        if !starts_long_run(writes) {
            to_queue(queue, buffers, &writes[..1], data)?;
            writes = &writes[1..];
            continue;
        }
        let buffer = first.to.buffer;
        let mut writer = queue.writer(&buffers[buffer])?;
        while let [write, rest @ ..] = writes
            && write.to.buffer == buffer
        {
            let (offset, bytes) = (write.to.offset.into(), write.bytes(data));
            // An application's record is a type of known size, as the batched side has it too.
            match <&[u8; RECORD]>::try_from(bytes) {
                Ok(record) => writer.write(offset, record)?,
                Err(_) => writer.write(offset, bytes)?,
            }
            writes = rest;
        }
        writer.finish()?;
    }
    Ok(())
}

pub(super) fn to_encoder(
    encoder: &mut CommandEncoder,
    buffers: &[Buffer],
    writes: &[Transfer],
    data: &[u8],
) -> Result<()> {
    for write in writes {
        let (buffer, offset) = (&buffers[write.to.buffer], write.to.offset.into());
        match <&[u8; RECORD]>::try_from(write.bytes(data)) {
            Ok(record) => encoder.write_buffer(buffer, offset, record)?,
            Err(_) => encoder.write_buffer(buffer, offset, write.bytes(data))?,
        }
    }
    Ok(())
}

/// It looks at the run's two ends alone, since an application would know without a search.
fn starts_long_run(writes: &[Transfer]) -> bool {
    writes.get(LONG_RUN - 1).is_some_and(|last| last.to.buffer == writes[0].to.buffer)
}

/// Whether one buffer gets a long run of writes in the script's round.
pub(in crate::sides) fn has_long_run(script: &Script) -> bool {
    script
        .round
        .iter()
        .flat_map(Step::write_lists)
        .any(|writes| writes.windows(LONG_RUN).any(starts_long_run))
}
