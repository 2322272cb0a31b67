//! The two sides of `engine_frame`. Each frame clears a tally and scatters its items into a lasting
//! buffer. The engine's dispatches then read the items and add to the tally, which is read back. All of
//! that is one submit.

use anyhow::{Context, Result};
use ash::vk::{
    self, AccessFlags as Access, AccessFlags2, MemoryPropertyFlags, PipelineStageFlags as Stage,
    PipelineStageFlags2,
};
use vkbuf::{CommandBuffer, Device, Location, Queue, ShareOptions, SharedBuffer, Step};

use super::data::{Item, Tally};
use super::feeds::{STRIDE, Timeline, mapped, ring_size, share};
use super::renderer::{Feed, IN_FLIGHT, Placed, Read, Renderer, Submitted};
use crate::compute::{Pipeline, barrier, compile};
use crate::memory::Mapping;
use crate::sides::create_buffer;

const TALLY: u64 = size_of::<Tally>() as u64;
/// The records that one workgroup of `scatter.wgsl` moves.
const GROUP_RECORDS: u32 = 16;

/// Each item's place in the buffer of objects, counted in items, and that buffer's size.
fn layout(renderer: &Renderer) -> (Vec<u32>, u64) {
    let places = &renderer.data.places;
    let indices = places.iter().map(|place| place * STRIDE / size_of::<Item>() as u32);
    (indices.collect(), places.len() as u64 * u64::from(STRIDE))
}

/// vkbuf's side: an encoder before the engine's batch and one after it, in one `submit_frame`.
pub(super) struct Encoders {
    device: Device,
    queue: Queue,
    objects: SharedBuffer,
    tally: SharedBuffer,
    set: vk::DescriptorSet,
    indices: Vec<u32>,
    updates: Option<CommandBuffer>,
}

impl Encoders {
    pub(super) fn new(device: &Device, renderer: &Renderer) -> Result<Self> {
        let (indices, size) = layout(renderer);
        let objects = share(&create_buffer(device, size)?)?;
        let access = AccessFlags2::SHADER_READ | AccessFlags2::SHADER_WRITE;
        let added_to = ShareOptions::new(PipelineStageFlags2::COMPUTE_SHADER, access);
        // SAFETY: a frame reads and writes it in a compute shader, and nowhere else.
        let tally = unsafe { create_buffer(device, TALLY)?.share_with(added_to) }?;
        // SAFETY: each is the whole of a storage buffer.
        let set =
            unsafe { renderer.bind(objects.raw().descriptor(), Some(tally.raw().descriptor())) }?;
        let (device, queue) = (device.clone(), device.queue());
        Ok(Self { device, queue, objects, tally, set, indices, updates: None })
    }
}

impl Feed for Encoders {
    fn write(&mut self, _: usize, items: &[Item]) -> Result<Placed> {
        let mut encoder = self.device.create_command_encoder(None);
        encoder.clear_buffer(self.tally.buffer(), 0, None)?;
        encoder.write_scattered(self.objects.buffer(), &self.indices, items)?;
        self.updates = Some(encoder.finish()?);
        Ok(Placed { set: self.set, base: 0, stride: STRIDE })
    }

    unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted> {
        let updates = self.updates.take().context("the frame was not written")?;
        let mut after = self.device.create_command_encoder(None);
        let read = Some(Read::Pending(after.read_buffer(self.tally.buffer(), ..)?));
        let batches = [batch];
        let steps = [Step::Commands(updates), Step::Raw(&batches), Step::Commands(after.finish()?)];
        // SAFETY: the caller's contract, and the guards are held.
        let done = unsafe { self.queue.submit_frame(steps, vk::Fence::null()) }?;
        Ok(Submitted { read, ..done.into() })
    }
}

/// The same frame by hand, with no checks or locks. Its commands go in the engine's own command buffer.
/// It adds two barriers, and widens the engine's first.
pub(super) struct ByHand {
    device: ash::Device,
    timeline: Timeline,
    scatter: Pipeline<2>,
    tally: vk::Buffer,
    set: vk::DescriptorSet,
    indices: Vec<u32>,
    slots: Vec<Slot>,
    /// The slot of the frame that is being made.
    current: usize,
}

/// What a frame in flight has to itself.
struct Slot {
    ring: Mapping,
    scatter_set: vk::DescriptorSet,
    readback: vk::Buffer,
    readback_mapping: Mapping,
}

impl ByHand {
    /// `location` is the ring's.
    ///
    /// # Safety
    ///
    /// No other thread uses the renderer's queue while this submits.
    pub(super) unsafe fn new(renderer: &mut Renderer, location: Location) -> Result<Self> {
        let (indices, size) = layout(renderer);
        let objects = renderer.heaps.allocate(size, &[MemoryPropertyFlags::DEVICE_LOCAL])?;
        let tally = renderer.heaps.allocate(TALLY, &[MemoryPropertyFlags::DEVICE_LOCAL])?;
        // SAFETY: the renderer's device is never destroyed, and the shader has two bindings.
        let scatter =
            unsafe { Pipeline::new(&renderer.device, &compile(include_str!("scatter.wgsl"))?) }?;
        let slot = |_| {
            let (block, ring) = mapped(renderer, ring_size(indices.len()), location)?;
            let (readback, readback_mapping) = mapped(renderer, TALLY as usize, Location::Host)?;
            // SAFETY: each is the whole of a storage buffer.
            let scatter_set = unsafe { scatter.bind([block.descriptor(), objects.descriptor()]) }?;
            Ok(Slot { ring, scatter_set, readback: readback.buffer, readback_mapping })
        };
        Ok(Self {
            slots: (0..IN_FLIGHT).map(slot).collect::<Result<_>>()?,
            // SAFETY: each is the whole of a storage buffer.
            set: unsafe { renderer.bind(objects.descriptor(), Some(tally.descriptor())) }?,
            device: renderer.device.clone(),
            timeline: Timeline::new(renderer)?,
            tally: tally.buffer,
            current: 0,
            scatter,
            indices,
        })
    }
}

impl Feed for ByHand {
    /// It copies the indices too, since an engine's would differ from frame to frame.
    fn write(&mut self, slot: usize, items: &[Item]) -> Result<Placed> {
        let (records, indices) = (bytemuck::cast_slice(items), bytemuck::cast_slice(&self.indices));
        // SAFETY: the ring has room for both, and the slot's last frame has finished.
        let ring = unsafe { self.slots[slot].ring.bytes(0, records.len() + indices.len()) };
        ring[..records.len()].copy_from_slice(records);
        ring[records.len()..].copy_from_slice(indices);
        self.current = slot;
        Ok(Placed { set: self.set, base: 0, stride: STRIDE })
    }

    /// The barriers at the end of the frame before already hold these commands back.
    unsafe fn record_before(&self, commands: vk::CommandBuffer) -> (Stage, Access) {
        let count = self.indices.len() as u32;
        // SAFETY: the caller's contract, and the slot's ring holds `count` records and their indices.
        unsafe {
            self.device.cmd_fill_buffer(commands, self.tally, 0, TALLY, 0);
            self.scatter.select(commands, self.slots[self.current].scatter_set, &[count]);
            self.device.cmd_dispatch(commands, count.div_ceil(GROUP_RECORDS), 1, 1);
        }
        (Stage::TRANSFER | Stage::COMPUTE_SHADER, Access::TRANSFER_WRITE | Access::SHADER_WRITE)
    }

    unsafe fn record_after(&self, commands: vk::CommandBuffer) {
        let (device, readback) = (&self.device, self.slots[self.current].readback);
        // The copy, and the next frame's fill and scatter, all wait for the engine's dispatches.
        let dispatches = (Stage::COMPUTE_SHADER, Access::SHADER_WRITE);
        let later = (
            Stage::TRANSFER | Stage::COMPUTE_SHADER,
            Access::TRANSFER_READ | Access::TRANSFER_WRITE,
        );
        // The host's read and the next frame's fill wait for the copy.
        let copy = (Stage::TRANSFER, Access::TRANSFER_WRITE);
        let last = (Stage::HOST | Stage::TRANSFER, Access::HOST_READ | Access::TRANSFER_WRITE);
        let regions = [vk::BufferCopy::default().size(TALLY)];
        // SAFETY: the caller's contract, each access suits a stage, and both buffers hold a tally.
        unsafe {
            barrier(device, commands, dispatches, later);
            device.cmd_copy_buffer(commands, self.tally, readback, &regions);
            barrier(device, commands, copy, last);
        }
    }

    unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted> {
        let read = Some(Read::Mapped(self.slots[self.current].readback_mapping));
        // SAFETY: the caller's contract, and that of `new`.
        Ok(Submitted { read, ..unsafe { self.timeline.submit(batch) }? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::data::Data;

    #[test]
    fn a_read_of_a_tally_that_the_frame_did_not_add_to_is_caught_two_frames_later() {
        let device = Device::new(vkbuf::DeviceOptions::new()).unwrap();
        // SAFETY: there are no assets.
        let mut renderer = unsafe { Renderer::new(&device, Data::scattered(100), None) }.unwrap();
        let [mut feed, other] = [(); 2].map(|()| Encoders::new(&device, &renderer).unwrap());
        renderer.draw(&mut feed).unwrap();
        let _bound = std::mem::replace(&mut feed.tally, other.tally);
        renderer.draw(&mut feed).unwrap();
        renderer.draw(&mut feed).unwrap();
        let error = renderer.draw(&mut feed).err().unwrap();
        assert_eq!(error.to_string(), "frame 1 read back a wrong tally");
    }
}
