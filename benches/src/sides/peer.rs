//! wgpu at its best: no debug flags or labels, the allocator's `Performance` preset, one encoder a
//! submit, readback buffers that are reused, and a wait only where the script has one.

use std::collections::VecDeque;
use std::sync::Mutex;

use anyhow::{Context, Result};
use wgpu::util::StagingBelt;
use wgpu::{
    Backends, Buffer, BufferDescriptor, BufferSize, BufferUsages, CommandBuffer, CommandEncoder,
    Device, DeviceDescriptor, Instance, InstanceDescriptor, InstanceFlags, MapMode, MemoryHints,
    PollType, Queue, SubmissionIndex,
};

use super::{Backend, on_threads};
use crate::adapter::Adapter;
use crate::script::{Script, Span, THREADS, TRANSIENT_SIZE, Transfer};

const STORAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

pub(crate) struct Wgpu {
    device: Device,
    queue: Queue,
    buffers: Vec<Buffer>,
    transient: Vec<Buffer>,
    /// One for each thread, of which the first is the main thread's too. With none, writes go
    /// through the queue.
    belts: Vec<Mutex<StagingBelt>>,
    encoder: Option<CommandEncoder>,
    /// What the threads have recorded for the next submit.
    recorded: Vec<CommandBuffer>,
    submission: Option<SubmissionIndex>,
    reads: VecDeque<(Buffer, Option<SubmissionIndex>)>,
    idle_readbacks: Vec<Buffer>,
}

impl Wgpu {
    pub(crate) fn new(adapter: &Adapter, script: &Script, with_belt: bool) -> Result<Self> {
        let instance = Instance::new(InstanceDescriptor {
            backends: Backends::VULKAN,
            flags: InstanceFlags::DISCARD_HAL_LABELS
                | InstanceFlags::ALLOW_UNDERLYING_NONCOMPLIANT_ADAPTER,
            ..InstanceDescriptor::new_without_display_handle()
        });
        let adapter = pollster::block_on(instance.enumerate_adapters(Backends::VULKAN))
            .into_iter()
            .filter(|offered| offered.get_info().name == adapter.name)
            .nth(adapter.earlier_namesakes)
            .with_context(|| format!("wgpu does not offer {}", adapter.name))?;
        let (device, queue) = pollster::block_on(adapter.request_device(&DeviceDescriptor {
            required_limits: adapter.limits(),
            memory_hints: MemoryHints::Performance,
            ..DeviceDescriptor::default()
        }))?;
        // The belt's documentation asks for the largest chunk that is within one submit's data.
        let belt = |_| Mutex::new(StagingBelt::new(device.clone(), script.bytes_per_submit()));
        Ok(Self {
            buffers: script.sizes.iter().map(|&n| create(&device, n.into(), STORAGE)).collect(),
            transient: Vec::new(),
            belts: (0..THREADS).filter(|_| with_belt).map(belt).collect(),
            encoder: None,
            recorded: Vec::new(),
            submission: None,
            reads: VecDeque::new(),
            idle_readbacks: Vec::new(),
            device,
            queue,
        })
    }

    fn take_encoder(&mut self) -> CommandEncoder {
        self.encoder.take().unwrap_or_else(|| new_encoder(&self.device))
    }

    fn write_to_queue(&self, writes: &[Transfer], data: &[u8]) {
        for write in writes {
            let buffer = &self.buffers[write.to.buffer];
            self.queue.write_buffer(buffer, write.to.offset.into(), write.bytes(data));
        }
    }

    fn write_to_belt(
        &self,
        thread: usize,
        encoder: &mut CommandEncoder,
        writes: &[Transfer],
        data: &[u8],
    ) {
        let mut belt = self.belts[thread].lock().expect("no writer has panicked");
        for write in writes {
            let size = BufferSize::new(write.to.len.into()).expect("no write is empty");
            belt.write_buffer(
                encoder,
                &self.buffers[write.to.buffer],
                write.to.offset.into(),
                size,
            )
            .copy_from_slice(write.bytes(data));
        }
        belt.finish_and_recall_on_submit(encoder);
    }

    fn wait_for(&self, submission_index: Option<SubmissionIndex>) -> Result<()> {
        self.device.poll(PollType::Wait { submission_index, timeout: None })?;
        Ok(())
    }
}

fn create(device: &Device, size: u64, usage: BufferUsages) -> Buffer {
    device.create_buffer(&BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}

fn new_encoder(device: &Device) -> CommandEncoder {
    device.create_command_encoder(&Default::default())
}

impl Backend for Wgpu {
    fn write(&mut self, writes: &[Transfer], data: &[u8]) -> Result<()> {
        if self.belts.is_empty() {
            self.write_to_queue(writes, data);
        } else {
            let mut encoder = self.take_encoder();
            self.write_to_belt(0, &mut encoder, writes, data);
            self.encoder = Some(encoder);
        }
        Ok(())
    }

    fn write_on_threads(&mut self, lists: &[Vec<Transfer>; THREADS], data: &[u8]) -> Result<()> {
        if self.belts.is_empty() {
            on_threads(|thread| self.write_to_queue(&lists[thread], data));
        } else {
            // Most of an encoder's cost is in `finish`, so that runs on the threads too.
            self.recorded = on_threads(|thread| {
                let mut encoder = new_encoder(&self.device);
                self.write_to_belt(thread, &mut encoder, &lists[thread], data);
                encoder.finish()
            });
        }
        Ok(())
    }

    fn copy(&mut self, source: usize, copies: &[Transfer]) -> Result<()> {
        let mut encoder = self.take_encoder();
        for &Transfer { from, to: Span { buffer, offset, len } } in copies {
            let (source, target) = (&self.buffers[source], &self.buffers[buffer]);
            encoder.copy_buffer_to_buffer(
                source,
                from.into(),
                target,
                offset.into(),
                u64::from(len),
            );
        }
        self.encoder = Some(encoder);
        Ok(())
    }

    fn clear(&mut self, spans: &[Span]) -> Result<()> {
        let mut encoder = self.take_encoder();
        for span in spans {
            encoder.clear_buffer(
                &self.buffers[span.buffer],
                span.offset.into(),
                Some(span.len.into()),
            );
        }
        self.encoder = Some(encoder);
        Ok(())
    }

    fn renew(&mut self, buffer: usize) -> Result<()> {
        let size = self.buffers.remove(buffer).size();
        self.buffers.insert(buffer, create(&self.device, size, STORAGE));
        Ok(())
    }

    fn create_and_drop(&mut self, count: usize) -> Result<()> {
        let buffers = (0..count).map(|_| create(&self.device, TRANSIENT_SIZE.into(), STORAGE));
        self.transient.extend(buffers);
        self.transient.clear();
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        let commands = self.encoder.take().map(CommandEncoder::finish);
        self.submission = self.queue.submit(self.recorded.drain(..).chain(commands));
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.wait_for(self.submission.clone())
    }

    fn read(&mut self, span: Span, output: &mut [u8]) -> Result<()> {
        self.submit_and_read(span)?;
        self.collect(output)
    }

    fn submit_and_read(&mut self, span: Span) -> Result<()> {
        let len = u64::from(span.len);
        let readback = match self.idle_readbacks.iter().position(|idle| idle.size() == len) {
            Some(index) => self.idle_readbacks.swap_remove(index),
            None => create(&self.device, len, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
        };
        let mut encoder = self.take_encoder();
        let source = &self.buffers[span.buffer];
        encoder.copy_buffer_to_buffer(source, span.offset.into(), &readback, 0, len);
        // A map that fails shows when its range is asked for.
        encoder.map_buffer_on_submit(&readback, MapMode::Read, .., drop);
        self.encoder = Some(encoder);
        self.submit()?;
        self.reads.push_back((readback, self.submission.clone()));
        Ok(())
    }

    fn collect(&mut self, output: &mut [u8]) -> Result<()> {
        let (readback, submission) = self.reads.pop_front().context("no read is pending")?;
        self.wait_for(submission)?;
        output.copy_from_slice(&readback.get_mapped_range(..)?);
        readback.unmap();
        self.idle_readbacks.push(readback);
        Ok(())
    }

    fn device_bytes(&self) -> u64 {
        let report = self.device.generate_allocator_report();
        report.expect("the Vulkan back end reports its memory").total_reserved_bytes
    }
}
