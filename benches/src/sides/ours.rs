//! vkbuf, through its safe API.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use vkbuf::{
    Buffer, BufferDescriptor, BufferUsages, CommandEncoder, Device, Pending, Queue, ReadBytes,
    SharedBuffer, Submission,
};

use super::{Backend, Side, on_threads};
use crate::script::{Script, Span, Step, THREADS, TRANSIENT_SIZE, Transfer};

/// This many writes in a row to one buffer are a long run, which is worth a `BufferWriter`.
const LONG_RUN: usize = 100;

/// One way to carry out a list of writes.
type Write = fn(&Queue, &[Buffer], &[Transfer], &[u8]) -> Result<()>;

pub(crate) struct Vkbuf {
    pub(crate) device: Device,
    /// Off, one thread does all the threads' writes, so that their order is the same in every run.
    pub(crate) threaded: bool,
    write: Write,
    queue: Queue,
    buffers: Vec<Buffer>,
    guards: Vec<SharedBuffer>,
    transient: Vec<Buffer>,
    encoder: Option<CommandEncoder>,
    submission: Option<Submission>,
    reads: VecDeque<Pending<ReadBytes>>,
}

impl Vkbuf {
    pub(crate) fn new(device: Device, script: &Script, side: Side) -> Result<Self> {
        let buffers = script.sizes.iter().map(|&size| create_buffer(&device, size.into()));
        let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
        let guards = buffers.iter().filter(|_| script.shared).map(Buffer::share);
        Ok(Self {
            threaded: true,
            write: if side == Side::Writer { write_with_writers } else { write_all },
            queue: device.queue(),
            guards: guards.collect::<Result<_, _>>()?,
            buffers,
            transient: Vec::new(),
            encoder: None,
            submission: None,
            reads: VecDeque::new(),
            device,
        })
    }
}

/// A storage buffer that can be written and read.
pub(crate) fn create_buffer(device: &Device, size: u64) -> vkbuf::Result<Buffer> {
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    device.create_buffer(&BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}

fn write_all(queue: &Queue, buffers: &[Buffer], writes: &[Transfer], data: &[u8]) -> Result<()> {
    for write in writes {
        queue.write_buffer(&buffers[write.to.buffer], write.to.offset.into(), write.bytes(data))?;
    }
    Ok(())
}

/// Each long run gets a writer of its own, and the other writes go to the queue.
fn write_with_writers(
    queue: &Queue,
    buffers: &[Buffer],
    mut writes: &[Transfer],
    data: &[u8],
) -> Result<()> {
    while let Some(first) = writes.first() {
        if !starts_long_run(writes) {
            write_all(queue, buffers, &writes[..1], data)?;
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
            match <&[u8; 64]>::try_from(bytes) {
                Ok(record) => writer.write(offset, record)?,
                Err(_) => writer.write(offset, bytes)?,
            }
            writes = rest;
        }
        writer.finish()?;
    }
    Ok(())
}

/// It looks at the run's two ends alone, since an application would know without a search.
fn starts_long_run(writes: &[Transfer]) -> bool {
    writes.get(LONG_RUN - 1).is_some_and(|last| last.to.buffer == writes[0].to.buffer)
}

/// Whether the side `writer` would use a writer in the script's round.
pub(super) fn has_long_run(script: &Script) -> bool {
    script
        .round
        .iter()
        .flat_map(Step::write_lists)
        .any(|writes| writes.windows(LONG_RUN).any(starts_long_run))
}

impl Backend for Vkbuf {
    fn write(&mut self, writes: &[Transfer], data: &[u8]) -> Result<()> {
        (self.write)(&self.queue, &self.buffers, writes, data)
    }

    fn write_on_threads(&mut self, lists: &[Vec<Transfer>; THREADS], data: &[u8]) -> Result<()> {
        let job = |thread: usize| (self.write)(&self.queue, &self.buffers, &lists[thread], data);
        if self.threaded {
            on_threads(job).into_iter().collect()
        } else {
            (0..THREADS).try_for_each(job)
        }
    }

    fn copy(&mut self, source: usize, copies: &[Transfer]) -> Result<()> {
        let encoder = self.encoder.get_or_insert_with(|| self.device.create_command_encoder(None));
        for &Transfer { from, to } in copies {
            encoder.copy_buffer_to_buffer(
                &self.buffers[source],
                from.into(),
                &self.buffers[to.buffer],
                to.offset.into(),
                Some(to.len.into()),
            )?;
        }
        Ok(())
    }

    fn clear(&mut self, spans: &[Span]) -> Result<()> {
        let encoder = self.encoder.get_or_insert_with(|| self.device.create_command_encoder(None));
        for &Span { buffer, offset, len } in spans {
            encoder.clear_buffer(&self.buffers[buffer], offset.into(), Some(len.into()))?;
        }
        Ok(())
    }

    fn renew(&mut self, buffer: usize) -> Result<()> {
        let size = self.buffers.remove(buffer).size();
        self.buffers.insert(buffer, create_buffer(&self.device, size)?);
        Ok(())
    }

    fn create_and_drop(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            self.transient.push(create_buffer(&self.device, TRANSIENT_SIZE.into())?);
        }
        self.transient.clear();
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        let commands = self.encoder.take().map(CommandEncoder::finish).transpose()?;
        self.submission = Some(self.queue.submit(commands)?);
        if !self.guards.is_empty() {
            // An engine's own submit would follow this.
            self.submission = Some(self.queue.flush()?);
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        Ok(self.submission.take().context("nothing was submitted")?.wait()?)
    }

    fn read(&mut self, span: Span, output: &mut [u8]) -> Result<()> {
        Ok(self.queue.read_buffer_into(&self.buffers[span.buffer], span.offset.into(), output)?)
    }

    fn submit_and_read(&mut self, span: Span) -> Result<()> {
        self.submit()?;
        let range = u64::from(span.offset)..u64::from(span.offset + span.len);
        self.reads.push_back(self.queue.read_buffer(&self.buffers[span.buffer], range)?);
        Ok(())
    }

    fn collect(&mut self, output: &mut [u8]) -> Result<()> {
        output.copy_from_slice(&self.reads.pop_front().context("no read is pending")?.wait()?);
        Ok(())
    }

    fn device_bytes(&self) -> u64 {
        self.device.memory_report().peak_allocated_bytes
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::workloads::Workload::{self, *};

    #[test]
    fn the_writer_plays_where_one_buffer_gets_many_writes_in_a_row() {
        let mut playing = Workload::value_variants().to_vec();
        playing.retain(|workload| Side::Writer.plays(&workload.script(), &[]));
        assert_eq!(playing, [WriteSequential, WriteScattered, WriteFresh, WriteThreads, Frame]);
    }
}
