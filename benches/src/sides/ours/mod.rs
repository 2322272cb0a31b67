//! vkbuf, through its safe API.

mod writes;

use std::collections::VecDeque;
use std::ops::Range;

use anyhow::{Context, Result, bail};
use vkbuf::{
    Buffer, BufferDescriptor, BufferUsages, CommandBuffer, CommandEncoder, Device, Pending, Queue,
    ReadBytes, SharedBuffer, Submission, Uploader, UploaderOptions,
};

use super::{Backend, on_threads};
use crate::script::{Script, Span, THREADS, TRANSIENT_SIZE, Transfer, Writes};
pub(super) use writes::{has_long_run, has_many_records};

/// What takes a side's writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Queue,
    Writer,
    Encoder,
    /// The queue's `write_scattered`.
    Bulk,
    Uploader,
}

pub(crate) struct Vkbuf {
    pub(crate) device: Device,
    /// Off, one thread does all the threads' writes, so that their order is the same in every run.
    pub(crate) threaded: bool,
    pub(crate) way: Way,
    queue: Queue,
    buffers: Vec<Buffer>,
    guards: Vec<SharedBuffer>,
    transient: Vec<Buffer>,
    /// The next submit's commands: what the threads have recorded, and then this thread's.
    recorded: Vec<CommandBuffer>,
    encoder: Option<CommandEncoder>,
    uploader: Option<Uploader>,
    submission: Option<Submission>,
    reads: VecDeque<Pending<ReadBytes>>,
}

impl Vkbuf {
    pub(crate) fn new(device: Device, script: &Script, way: Way) -> Result<Self> {
        let buffers = script.sizes.iter().map(|&size| create_buffer(&device, size.into()));
        let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
        let guards = buffers.iter().filter(|_| script.shared).map(Buffer::share);
        Ok(Self {
            // Like the batched side, one call for each buffer is done before threads would have woken.
            threaded: way != Way::Bulk,
            way,
            queue: device.queue(),
            guards: guards.collect::<Result<_, _>>()?,
            buffers,
            transient: Vec::new(),
            recorded: Vec::new(),
            encoder: None,
            uploader: None,
            submission: None,
            reads: VecDeque::new(),
            device,
        })
    }

    /// The encoder of the next submit, and the buffers for its commands.
    fn encoder(&mut self) -> (&mut CommandEncoder, &[Buffer]) {
        let encoder = self.encoder.get_or_insert_with(|| self.device.create_command_encoder(None));
        (encoder, &self.buffers)
    }

    /// One thread's part of `write_on_threads`, and the commands that it has recorded, if any.
    fn write_on_thread(&self, list: &Writes, data: &[u8]) -> Result<Option<CommandBuffer>> {
        match self.way {
            Way::Queue => writes::to_queue(&self.queue, &self.buffers, list, data)?,
            Way::Writer => writes::to_writers(&self.queue, &self.buffers, list, data)?,
            Way::Bulk => writes::in_bulk(&self.queue, &self.buffers, list, data)?,
            Way::Encoder => {
                let mut encoder = self.device.create_command_encoder(None);
                writes::to_encoder(&mut encoder, &self.buffers, list, data)?;
                return Ok(Some(encoder.finish()?));
            }
            Way::Uploader => bail!("an uploader is for one thread"),
        }
        Ok(None)
    }

    /// Records a read, for `collect`.
    fn record_read(&mut self, span: Span) -> Result<()> {
        let (encoder, buffers) = self.encoder();
        let read = encoder.read_buffer(&buffers[span.buffer], range(span))?;
        self.reads.push_back(read);
        Ok(())
    }

    /// Makes one submit of the pending writes and all that has been recorded.
    fn submit_commands(&mut self) -> Result<()> {
        let last = self.encoder.take().map(CommandEncoder::finish).transpose()?;
        self.submission = Some(self.queue.submit(self.recorded.drain(..).chain(last))?);
        Ok(())
    }
}

/// A storage buffer that can be written and read.
pub(crate) fn create_buffer(device: &Device, size: u64) -> vkbuf::Result<Buffer> {
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    device.create_buffer(&BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}

/// The queue that the device's uploaders take, in words.
pub(crate) fn uploader_queue(device: &Device) -> String {
    match device.limits().transfer_queue_family {
        Some(family) => format!("transfer queue of family {family}"),
        None => "main queue".into(),
    }
}

fn range(span: Span) -> Range<u64> {
    span.offset.into()..(span.offset + span.len).into()
}

impl Backend for Vkbuf {
    fn write(&mut self, list: &Writes, data: &[u8]) -> Result<()> {
        match self.way {
            Way::Encoder => {
                let (encoder, buffers) = self.encoder();
                writes::to_encoder(encoder, buffers, list, data)
            }
            Way::Uploader => {
                let uploader = match &mut self.uploader {
                    Some(uploader) => uploader,
                    none => none.insert(self.device.create_uploader(UploaderOptions::new())?),
                };
                writes::to_uploader(uploader, &self.buffers, list, data)
            }
            _ => self.write_on_thread(list, data).map(drop),
        }
    }

    fn write_on_threads(&mut self, lists: &[Writes; THREADS], data: &[u8]) -> Result<()> {
        let job = |thread: usize| self.write_on_thread(&lists[thread], data);
        let results = if self.threaded { on_threads(job) } else { (0..THREADS).map(job).collect() };
        for commands in results {
            self.recorded.extend(commands?);
        }
        Ok(())
    }

    fn copy(&mut self, source: usize, copies: &[Transfer]) -> Result<()> {
        let (encoder, buffers) = self.encoder();
        for &Transfer { from, to } in copies {
            encoder.copy_buffer_to_buffer(
                &buffers[source],
                from.into(),
                &buffers[to.buffer],
                to.offset.into(),
                Some(to.len.into()),
            )?;
        }
        Ok(())
    }

    fn clear(&mut self, spans: &[Span]) -> Result<()> {
        let (encoder, buffers) = self.encoder();
        for &Span { buffer, offset, len } in spans {
            encoder.clear_buffer(&buffers[buffer], offset.into(), Some(len.into()))?;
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
        if let (Way::Uploader, Some(uploader), None) = (self.way, &mut self.uploader, &self.encoder)
        {
            self.submission = Some(uploader.flush()?);
            return Ok(());
        }
        self.submit_commands()?;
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

    fn read_many(&mut self, spans: &[Span], mut output: &mut [u8]) -> Result<()> {
        spans.iter().try_for_each(|&span| self.record_read(span))?;
        self.submit_commands()?;
        for span in spans {
            let bytes;
            (bytes, output) = output.split_at_mut(span.len as usize);
            self.collect(bytes)?;
        }
        Ok(())
    }

    fn submit_and_read(&mut self, span: Span) -> Result<()> {
        if matches!(self.way, Way::Encoder | Way::Bulk) {
            self.record_read(span)?;
            // An engine's batch would ride in this submit, so there is no flush for it.
            return self.submit_commands();
        }
        self.submit()?;
        self.reads.push_back(self.queue.read_buffer(&self.buffers[span.buffer], range(span))?);
        Ok(())
    }

    fn collect(&mut self, output: &mut [u8]) -> Result<()> {
        Ok(self.reads.pop_front().context("no read is pending")?.wait_into(output)?)
    }

    fn device_bytes(&self) -> u64 {
        self.device.memory_report().peak_allocated_bytes
    }
}
