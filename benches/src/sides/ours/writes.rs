//! The ways in which vkbuf's sides carry out a list of writes.

use std::slice;

use anyhow::Result;
use vkbuf::{Buffer, CommandEncoder, Queue, Uploader};

use crate::script::{Group, RECORD, Script, Transfer, Writes};

/// This many writes in a row to one buffer are a long run, which is worth a `BufferWriter`.
const LONG_RUN: usize = 100;

/// Makes one call for each write, with its buffer, its offset and its bytes.
#[inline(always)]
fn each(
    buffers: &[Buffer],
    writes: &[Transfer],
    data: &[u8],
    mut call: impl FnMut(&Buffer, u64, &[u8]) -> vkbuf::Result<()>,
) -> Result<()> {
    for write in writes {
        call(&buffers[write.to.buffer], write.to.offset.into(), write.bytes(data))?;
    }
    Ok(())
}

pub(super) fn to_queue(
    queue: &Queue,
    buffers: &[Buffer],
    writes: &[Transfer],
    data: &[u8],
) -> Result<()> {
    each(buffers, writes, data, |buffer, offset, bytes| queue.write_buffer(buffer, offset, bytes))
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

/// Like a writer, it gets a record with its length known to the compiler.
pub(super) fn to_encoder(
    encoder: &mut CommandEncoder,
    buffers: &[Buffer],
    writes: &[Transfer],
    data: &[u8],
) -> Result<()> {
    each(buffers, writes, data, |buffer, offset, bytes| match <&[u8; RECORD]>::try_from(bytes) {
        Ok(record) => encoder.write_buffer(buffer, offset, record),
        Err(_) => encoder.write_buffer(buffer, offset, bytes),
    })
}

pub(super) fn to_uploader(
    uploader: &mut Uploader,
    buffers: &[Buffer],
    writes: &[Transfer],
    data: &[u8],
) -> Result<()> {
    each(buffers, writes, data, |buffer, offset, bytes| {
        uploader.write_buffer(buffer, offset, bytes)
    })
}

/// A buffer's records take one call, and each other write takes its own.
pub(super) fn in_bulk(
    queue: &Queue,
    buffers: &[Buffer],
    writes: &Writes,
    data: &[u8],
) -> Result<()> {
    for group in &writes.groups {
        match group {
            Group::Records { buffer, from, indices } => {
                let (records, _) = data[*from as usize..].as_chunks::<RECORD>();
                queue.write_scattered(&buffers[*buffer], indices, &records[..indices.len()])?;
            }
            Group::Other(write) => to_queue(queue, buffers, slice::from_ref(write), data)?,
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
    let mut runs =
        script.write_lists().flat_map(|list| list.chunk_by(|a, b| a.to.buffer == b.to.buffer));
    runs.any(|run| run.len() >= LONG_RUN)
}

/// Whether one call of `write_scattered` would carry a long run in the script's round.
pub(in crate::sides) fn has_many_records(script: &Script) -> bool {
    let mut groups = script.write_lists().flat_map(|writes| &writes.groups);
    groups.any(|group| matches!(group, Group::Records { indices, .. } if indices.len() >= LONG_RUN))
}
