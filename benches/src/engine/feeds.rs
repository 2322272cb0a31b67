//! Three ways in which a frame's data reaches the GPU: a hand-written ring, and vkbuf's two.

use anyhow::{Context, Result};
use ash::vk::{self, AccessFlags2, PipelineStageFlags2};
use vkbuf::{
    Arena, ArenaOptions, Buffer, Device, Location, Queue, ShareOptions, SharedBuffer, Submission,
};

use super::data::{Item, shuffled};
use super::renderer::{Feed, IN_FLIGHT, Placed, Renderer, Submitted};
use crate::memory::{Block, HOST, MAPPED, Mapping};
use crate::sides::create_buffer;

const ITEM: usize = size_of::<Item>();
/// The distance between the items of a shared buffer.
pub(super) const STRIDE: u32 = 256;
/// The arena's default block. A budget of one block keeps its `VkBuffer` the same.
const ARENA_SIZE: u64 = 4 << 20;

/// Submits by hand: one `vkQueueSubmit` that signals a timeline semaphore.
pub(super) struct Timeline {
    device: ash::Device,
    queue: vk::Queue,
    semaphore: vk::Semaphore,
    submitted: u64,
}

impl Timeline {
    pub(super) fn new(renderer: &Renderer) -> Result<Self> {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        // SAFETY: vkbuf's device has timeline semaphores.
        let semaphore = unsafe { renderer.device.create_semaphore(&info, None) }?;
        Ok(Self {
            device: renderer.device.clone(),
            queue: renderer.raw.queue,
            semaphore,
            submitted: 0,
        })
    }

    /// # Safety
    ///
    /// `batch` is valid, and no other thread uses the renderer's queue meanwhile.
    pub(super) unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted> {
        self.submitted += 1;
        let (semaphores, values) = ([self.semaphore], [self.submitted]);
        let mut values =
            vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let batch = batch.signal_semaphores(&semaphores).push_next(&mut values);
        // SAFETY: the caller's contract, and the value is above every earlier one.
        unsafe { self.device.queue_submit(self.queue, &[batch], vk::Fence::null()) }?;
        Ok(Submitted {
            semaphore: self.semaphore,
            value: self.submitted,
            submission: None,
            read: None,
        })
    }
}

/// A buffer that stays mapped. It is in host memory unless `location` asks for the device's own, and the
/// host can map that.
pub(super) fn mapped(
    renderer: &mut Renderer,
    size: usize,
    location: Location,
) -> Result<(Block, Mapping)> {
    let either = [MAPPED, HOST[0], HOST[1]];
    let wishes = if location == Location::Host { &HOST[..] } else { &either };
    let block = renderer.heaps.allocate(size as u64, wishes)?;
    let mapping = block.mapping.context("the memory is not mapped")?;
    Ok((block, mapping))
}

/// The room in a ring for the items and a `u32` for each, in whole `vec4u`s.
pub(super) fn ring_size(items: usize) -> usize {
    (items * (ITEM + 4)).next_multiple_of(16)
}

/// A persistently mapped buffer for each frame in flight, filled from its start, and a submit by hand.
/// It checks nothing and takes no lock.
pub(super) struct Ring {
    timeline: Timeline,
    buffers: Vec<(Mapping, vk::DescriptorSet)>,
    /// Where each item of the frame is, if it stands in for an arena, whose user must keep track of that.
    offsets: Option<Vec<u32>>,
}

impl Ring {
    /// # Safety
    ///
    /// No other thread uses the renderer's queue while the ring submits.
    pub(super) unsafe fn new(
        renderer: &mut Renderer,
        items: usize,
        location: Location,
        lists_offsets: bool,
    ) -> Result<Self> {
        let buffer = |_| {
            let (block, mapping) = mapped(renderer, ring_size(items), location)?;
            // SAFETY: it is the whole of a storage buffer.
            Ok((mapping, unsafe { renderer.bind(block.descriptor(), None) }?))
        };
        let buffers = (0..IN_FLIGHT).map(buffer).collect::<Result<_>>()?;
        let offsets = lists_offsets.then(|| vec![0; items]);
        Ok(Self { timeline: Timeline::new(renderer)?, buffers, offsets })
    }
}

impl Feed for Ring {
    fn write(&mut self, slot: usize, items: &[Item]) -> Result<Placed> {
        let (mapping, set) = self.buffers[slot];
        let mut end = 0;
        let mut push = |bytes: &[u8]| {
            // SAFETY: the buffer has room for the items and their offsets, and its frame has finished.
            unsafe { mapping.bytes(end, bytes.len()) }.copy_from_slice(bytes);
            end += bytes.len() as u64;
            (end - bytes.len() as u64) as u32
        };
        let Some(offsets) = &mut self.offsets else {
            return Ok(Placed {
                set,
                base: push(bytemuck::cast_slice(items)),
                stride: ITEM as u32,
            });
        };
        for (offset, item) in offsets.iter_mut().zip(items) {
            *offset = push(bytemuck::bytes_of(item));
        }
        Ok(Placed { set, base: push(bytemuck::cast_slice(offsets)), stride: 0 })
    }

    unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted> {
        // SAFETY: the caller's contract, and that of `new`.
        unsafe { self.timeline.submit(batch) }
    }
}

/// A `push` for each item, one more for the table of their offsets, and `submit_raw`.
pub(super) struct Pushes {
    arena: Arena,
    queue: Queue,
    set: vk::DescriptorSet,
    offsets: Vec<u32>,
}

impl Pushes {
    pub(super) fn new(
        device: &Device,
        renderer: &Renderer,
        items: usize,
        location: Location,
    ) -> Result<Self> {
        let options = ArenaOptions::new().block_size(ARENA_SIZE).budget(ARENA_SIZE);
        let arena = device.create_arena(options.location(location))?;
        let buffer = arena.handle();
        // SAFETY: it is the arena's one block, which has storage usage.
        let set = unsafe {
            renderer.bind(vk::DescriptorBufferInfo { buffer, offset: 0, range: ARENA_SIZE }, None)
        }?;
        Ok(Self { arena, queue: device.queue(), set, offsets: vec![0; items] })
    }
}

impl Feed for Pushes {
    fn write(&mut self, _: usize, items: &[Item]) -> Result<Placed> {
        for (offset, item) in self.offsets.iter_mut().zip(items) {
            *offset = self.arena.push(item)?.offset as u32;
        }
        Ok(Placed { set: self.set, base: self.arena.push(&self.offsets)?.offset as u32, stride: 0 })
    }

    unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted> {
        let frame = self.arena.end_frame();
        // SAFETY: the caller's contract, and the frame has not been given back.
        let done = unsafe { self.queue.submit_raw(&[batch], vk::Fence::null()) }?;
        self.arena.recycle_with(frame, &done);
        Ok(done.into())
    }
}

/// A `write_buffer` for each item, to places in a shared buffer that are in a random order, and
/// `submit_raw`.
pub(super) struct Writes {
    shared: SharedBuffer,
    queue: Queue,
    set: vk::DescriptorSet,
    order: Vec<u32>,
}

impl Writes {
    pub(super) fn new(device: &Device, renderer: &Renderer, items: usize) -> Result<Self> {
        let shared = share(&create_buffer(device, items as u64 * u64::from(STRIDE))?)?;
        // SAFETY: it is the whole of a storage buffer.
        let set = unsafe { renderer.bind(shared.raw().descriptor(), None) }?;
        Ok(Self { shared, queue: device.queue(), set, order: shuffled(items) })
    }
}

impl Feed for Writes {
    fn write(&mut self, _: usize, items: &[Item]) -> Result<Placed> {
        for &index in &self.order {
            let offset = u64::from(index * STRIDE);
            self.queue.write_buffer(self.shared.buffer(), offset, &items[index as usize])?;
        }
        Ok(Placed { set: self.set, base: 0, stride: STRIDE })
    }

    unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted> {
        // SAFETY: the caller's contract, and the guard is held.
        Ok(unsafe { self.queue.submit_raw(&[batch], vk::Fence::null()) }?.into())
    }
}

impl From<Submission> for Submitted {
    fn from(done: Submission) -> Self {
        Self {
            semaphore: done.semaphore(),
            value: done.value(),
            submission: Some(done),
            read: None,
        }
    }
}

/// Shares a buffer with the frames.
pub(super) fn share(buffer: &Buffer) -> vkbuf::Result<SharedBuffer> {
    let read = ShareOptions::new(PipelineStageFlags2::COMPUTE_SHADER, AccessFlags2::SHADER_READ);
    // SAFETY: a frame only reads it, in a compute shader.
    unsafe { buffer.share_with(read) }
}
