//! What the wgpu sides share: a device with no debug flags or labels, one encoder a submit,
//! readback buffers that are reused, and a wait only where the script has one.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use wgpu::{
    Backends, Buffer, BufferDescriptor, BufferUsages, CommandBuffer, CommandEncoder, Device,
    DeviceDescriptor, DeviceType, Instance, InstanceDescriptor, InstanceFlags, MapMode,
    MemoryHints, PollStatus, PollType, Queue, SubmissionIndex,
};

use crate::adapter::Adapter;
use crate::script::TRANSIENT_SIZE;

pub(super) const STORAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);

pub(crate) struct WgpuDevice {
    pub(super) device: Device,
    pub(super) queue: Queue,
    pub(super) is_cpu: bool,
    /// How long a wait polls before it sleeps.
    pub(super) spin: Duration,
    /// The commands of the next submit.
    pub(super) encoder: Option<CommandEncoder>,
    submission: Option<SubmissionIndex>,
    transient: Vec<Buffer>,
    reads: VecDeque<(Buffer, Option<SubmissionIndex>)>,
    /// How many of `reads` have been mapped. They finish in order.
    mapped: Arc<AtomicUsize>,
    idle_readbacks: Vec<Buffer>,
}

impl WgpuDevice {
    pub(crate) fn new(adapter: &Adapter, memory_hints: MemoryHints) -> Result<Self> {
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
            memory_hints,
            ..DeviceDescriptor::default()
        }))?;
        Ok(Self {
            device,
            queue,
            is_cpu: adapter.get_info().device_type == DeviceType::Cpu,
            spin: Duration::ZERO,
            encoder: None,
            submission: None,
            transient: Vec::new(),
            reads: VecDeque::new(),
            mapped: Arc::default(),
            idle_readbacks: Vec::new(),
        })
    }

    pub(super) fn create(&self, size: u64, usage: BufferUsages) -> Buffer {
        let descriptor = BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
        self.device.create_buffer(&descriptor)
    }

    pub(super) fn create_and_drop(&mut self, count: usize) {
        for _ in 0..count {
            self.transient.push(self.create(TRANSIENT_SIZE.into(), STORAGE));
        }
        self.transient.clear();
    }

    pub(super) fn encoder(&mut self) -> &mut CommandEncoder {
        self.encoder.get_or_insert_with(|| self.device.create_command_encoder(&Default::default()))
    }

    /// Submits `earlier`, and then the encoder's commands.
    pub(super) fn submit(&mut self, earlier: impl IntoIterator<Item = CommandBuffer>) {
        let commands = self.encoder.take().map(CommandEncoder::finish);
        self.submission = self.queue.submit(earlier.into_iter().chain(commands));
    }

    /// Waits for the last submit.
    pub(super) fn wait(&self) -> Result<()> {
        self.wait_for(self.submission.clone(), |status| status.is_queue_empty())
    }

    /// Polls until `is_done`, for as long as the spin lasts, and then sleeps on the submit.
    fn wait_for(
        &self,
        submission_index: Option<SubmissionIndex>,
        is_done: impl Fn(PollStatus) -> bool,
    ) -> Result<()> {
        let start = Instant::now();
        while start.elapsed() < self.spin {
            if is_done(self.device.poll(PollType::Poll)?) {
                return Ok(());
            }
        }
        self.device.poll(PollType::Wait { submission_index, timeout: None })?;
        Ok(())
    }

    /// Submits, with a read after everything else.
    pub(super) fn submit_and_read(&mut self, source: &Buffer, offset: u64, len: u64) {
        self.submit_and_read_with(len, |encoder, readback| {
            encoder.copy_buffer_to_buffer(source, offset, readback, 0, len);
        });
    }

    /// The same, for the `len` bytes that `copy` puts in a readback buffer.
    pub(super) fn submit_and_read_with(
        &mut self,
        len: u64,
        copy: impl FnOnce(&mut CommandEncoder, &Buffer),
    ) {
        let readback = match self.idle_readbacks.iter().position(|idle| idle.size() == len) {
            Some(index) => self.idle_readbacks.swap_remove(index),
            None => self.create(len, BufferUsages::MAP_READ | BufferUsages::COPY_DST),
        };
        let (mapped, encoder) = (Arc::clone(&self.mapped), self.encoder());
        copy(encoder, &readback);
        // A map that fails shows when its range is asked for.
        encoder.map_buffer_on_submit(&readback, MapMode::Read, .., move |_| {
            mapped.fetch_add(1, Relaxed);
        });
        self.submit([]);
        self.reads.push_back((readback, self.submission.clone()));
    }

    /// Waits for the oldest read, and shows its bytes to `take`.
    pub(super) fn collect(&mut self, take: impl FnOnce(&[u8])) -> Result<()> {
        let (readback, submission) = self.reads.pop_front().context("no read is pending")?;
        self.wait_for(submission, |_| self.mapped.load(Relaxed) > 0)?;
        take(&readback.get_mapped_range(..)?);
        self.mapped.fetch_sub(1, Relaxed);
        readback.unmap();
        self.idle_readbacks.push(readback);
        Ok(())
    }

    pub(super) fn device_bytes(&self) -> u64 {
        let report = self.device.generate_allocator_report();
        report.expect("the Vulkan back end reports its memory").total_reserved_bytes
    }
}
