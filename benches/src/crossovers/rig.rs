//! Moves a load in each of the ways that vkbuf has, in plain Vulkan, and checks the bytes. A round is
//! all that a caller would wait for: staging, recording, the submit and the device's work.

use std::io::Cursor;
use std::iter::zip;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ash::vk::{self, AccessFlags as Access, MemoryPropertyFlags, PipelineStageFlags as Stage};

use super::{Load, MOST_SPAN, Way};
use crate::adapter::Adapter;
use crate::bare::Bare;
use crate::compute::{Pipeline, barrier};
use crate::memory::{Block, HOST, MAPPED, Mapping};
use crate::player::compare;
use crate::report::quantile;

/// An entry of the shader's table: a source, a destination and a length, in words.
type Entry = [u32; 3];
/// As in vkbuf, a longer record becomes several entries.
const ENTRY_BYTES: usize = 1 << 10;
/// The shader copies this much at a time, since every load's records are multiples of it.
const VECTOR: usize = 16;
const GROUP_SIZE: usize = 64;
const MOST_BYTES: usize = MOST_SPAN / 2;
const LEAST_ROUNDS: usize = 3;

pub(super) struct Rig {
    vulkan: Bare,
    shader: Pipeline<3>,
    /// The most of the shader's invocations that share an entry.
    width: usize,
    /// The records, end to end. `source` holds them too, for copies.
    data: Vec<u8>,
    source: Block,
    destination: Block,
    /// The destination of direct writes, if the host can map the device's memory.
    mapped: Option<Block>,
    staging: Block,
    table: Block,
    readback: Block,
    regions: Vec<vk::BufferCopy>,
}

impl Rig {
    pub(super) fn new(adapter: &Adapter) -> Result<Self> {
        let mut vulkan = Bare::new(adapter)?;
        let width = if vulkan.is_cpu { 1 } else { 16 };
        let spirv = include_bytes!("../../../shaders/scatter.spv");
        let code = ash::util::read_spv(&mut Cursor::new(spirv))?;
        let mut data = vec![0; MOST_BYTES];
        fastrand::Rng::with_seed(7).fill(&mut data);
        let local = [MemoryPropertyFlags::DEVICE_LOCAL];
        let mut allocate = |size: usize, wishes: &[_]| vulkan.heaps.allocate(size as u64, wishes);
        let mut rig = Self {
            source: allocate(MOST_BYTES, &local)?,
            destination: allocate(MOST_SPAN, &local)?,
            mapped: allocate(MOST_SPAN, &[MAPPED]).ok(),
            staging: allocate(MOST_BYTES, &HOST)?,
            table: allocate(MOST_BYTES / ENTRY_BYTES * size_of::<Entry>(), &HOST)?,
            readback: allocate(MOST_SPAN, &HOST)?,
            // SAFETY: the device is never destroyed, and the shader has three bindings.
            shader: unsafe { Pipeline::new(&vulkan.device, &code) }?,
            regions: Vec::new(),
            vulkan,
            width,
            data,
        };
        // SAFETY: the device is idle, and both buffers are of this size.
        unsafe {
            mapping(&rig.staging)?.bytes(0, MOST_BYTES).copy_from_slice(&rig.data);
            rig.copy(rig.staging.buffer, rig.source.buffer, MOST_BYTES)?;
        }
        Ok(rig)
    }

    pub(super) fn has(&self, way: Way) -> bool {
        way != Way::Direct || self.mapped.is_some()
    }

    /// The median round in nanoseconds, after one that is not timed.
    pub(super) fn time(&mut self, way: Way, load: Load, length: Duration) -> Result<f64> {
        let offsets = load.offsets();
        let set = self.prepare(way, load)?;
        self.round(way, load, &offsets, set)?;
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.len() < LEAST_ROUNDS || start.elapsed() < length {
            let start = Instant::now();
            self.round(way, load, &offsets, set)?;
            times.push(start.elapsed().as_nanos().max(1) as f64);
        }
        self.verify(way, load)?;
        Ok(quantile(&mut times, 0.5))
    }

    fn destination(&self, way: Way) -> &Block {
        self.mapped.as_ref().filter(|_| way == Way::Direct).unwrap_or(&self.destination)
    }

    fn source(&self, load: Load) -> &Block {
        if load.is_upload { &self.staging } else { &self.source }
    }

    /// Zeroes the destination, and makes the shader's descriptor set if the way needs one.
    fn prepare(&mut self, way: Way, load: Load) -> Result<vk::DescriptorSet> {
        assert!(load.span() <= MOST_SPAN && load.size <= 1 << 16);
        let (commands, to) = (self.vulkan.commands()?, self.destination(way));
        // SAFETY: the command buffer is recording, and the range lies in the buffer.
        unsafe {
            self.vulkan.device.cmd_fill_buffer(commands, to.buffer, 0, load.span() as u64, 0)
        };
        self.finish()?;
        if way != Way::Shader {
            return Ok(vk::DescriptorSet::null());
        }
        let table = self.table.descriptor().range((entries(load) * size_of::<Entry>()) as u64);
        let ranges = [table, self.source(load).descriptor(), self.destination.descriptor()];
        // SAFETY: they are storage buffers, within the least `maxStorageBufferRange`.
        unsafe { self.shader.bind(ranges) }
    }

    /// The load and `set` have been through `prepare`.
    fn round(
        &mut self,
        way: Way,
        load: Load,
        offsets: &[(usize, usize)],
        set: vk::DescriptorSet,
    ) -> Result<()> {
        let is_direct = way == Way::Direct;
        if load.is_upload {
            let memory = mapping(if is_direct { self.destination(way) } else { &self.staging })?;
            for &(from, to) in offsets {
                let at = if is_direct { to } else { from };
                // SAFETY: the device is idle, and the load fits each buffer.
                unsafe { memory.bytes(at as u64, load.size) }
                    .copy_from_slice(&self.data[from..][..load.size]);
            }
        }
        if is_direct {
            // It drains the processor's write-combining buffers, as a submit would.
            fence(SeqCst);
            return Ok(());
        }
        let commands = self.vulkan.commands()?;
        let (source, destination) = (self.source(load).buffer, self.destination.buffer);
        let device = &self.vulkan.device;
        // SAFETY: the command buffer is recording, the records are whole words within their buffers and
        // apart, and none is too long for an update.
        unsafe {
            match way {
                Way::Shader => self.dispatch(commands, load, offsets, set)?,
                Way::Updates => offsets.iter().for_each(|&(from, to)| {
                    let record = &self.data[from..][..load.size];
                    device.cmd_update_buffer(commands, destination, to as u64, record);
                }),
                _ => {
                    self.regions.clear();
                    self.regions.extend(offsets.iter().map(|&(from, to)| vk::BufferCopy {
                        src_offset: from as u64,
                        dst_offset: to as u64,
                        size: load.size as u64,
                    }));
                    device.cmd_copy_buffer(commands, source, destination, &self.regions);
                }
            }
        }
        self.finish()
    }

    /// # Safety
    ///
    /// `commands` is recording, the device is idle, and `set` is for this load.
    unsafe fn dispatch(
        &self,
        commands: vk::CommandBuffer,
        load: Load,
        offsets: &[(usize, usize)],
        set: vk::DescriptorSet,
    ) -> Result<()> {
        let device = &self.vulkan.device;
        // SAFETY: the table has room for the largest load's entries, and the device is idle.
        let table = unsafe { mapping(&self.table)?.bytes(0, entries(load) * size_of::<Entry>()) };
        let (table, piece) = (bytemuck::cast_slice_mut(table), load.size.min(ENTRY_BYTES));
        let pieces = offsets.iter().flat_map(|&(from, to)| {
            let starts = (0..load.size).step_by(piece);
            starts.map(move |at| [from + at, to + at, piece].map(|bytes| bytes as u32 / 4))
        });
        // As in vkbuf, short writes of one length lie packed, and their table has only destinations.
        let is_packed = load.is_upload && load.size == piece;
        if is_packed {
            zip(table, pieces).for_each(|(entry, [_, to, _])| *entry = to);
        } else {
            zip(table, pieces.flatten()).for_each(|(entry, word)| *entry = word);
        }
        let (count, width) = (offsets.len() * load.size / piece, self.width.min(piece / VECTOR));
        let packed_words = if is_packed { piece as u32 / 4 } else { 0 };
        let shape = [count as u32, width.ilog2(), packed_words, 0, 1];
        let shader = (Stage::COMPUTE_SHADER, Access::SHADER_READ | Access::SHADER_WRITE);
        let transfer = (Stage::TRANSFER, Access::TRANSFER_READ | Access::TRANSFER_WRITE);
        // SAFETY: the caller's contract, and the largest load is within 65,535 groups.
        unsafe {
            barrier(device, commands, (shader.0 | transfer.0, shader.1 | transfer.1), shader);
            self.shader.select(commands, set, &shape);
            device.cmd_dispatch(commands, (count * width).div_ceil(GROUP_SIZE) as u32, 1, 1);
            barrier(device, commands, shader, transfer);
        }
        Ok(())
    }

    /// Checks the records, and that the gaps between them are still zero.
    fn verify(&mut self, way: Way, load: Load) -> Result<()> {
        let mut expected = vec![0; load.span()];
        for (from, to) in load.offsets() {
            expected[to..][..load.size].copy_from_slice(&self.data[from..][..load.size]);
        }
        // SAFETY: both buffers hold the span, and the copy has finished before it is read.
        let found = unsafe {
            self.copy(self.destination(way).buffer, self.readback.buffer, load.span())?;
            mapping(&self.readback)?.bytes(0, load.span())
        };
        compare(found, &expected, 0).context("wrong bytes arrived")
    }

    /// # Safety
    ///
    /// The buffers differ, and each has `size` bytes.
    unsafe fn copy(&mut self, from: vk::Buffer, to: vk::Buffer, size: usize) -> Result<()> {
        let regions = [vk::BufferCopy::default().size(size as u64)];
        let commands = self.vulkan.commands()?;
        // SAFETY: the caller's contract.
        unsafe { self.vulkan.device.cmd_copy_buffer(commands, from, to, &regions) };
        self.finish()
    }

    fn finish(&mut self) -> Result<()> {
        self.vulkan.submit()?;
        self.vulkan.wait(self.vulkan.submitted)
    }
}

/// A load's size is a power of two.
fn entries(load: Load) -> usize {
    load.count * load.size.div_ceil(ENTRY_BYTES)
}

fn mapping(block: &Block) -> Result<Mapping> {
    block.mapping.context("the memory is not mapped")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_lost_record_is_caught_in_every_way() {
        let mut rig = Rig::new(&Adapter::choose().unwrap()).unwrap();
        let load = Load { is_upload: true, count: 8, size: 1024 };
        for way in [Way::Shader, Way::Regions, Way::Updates, Way::Direct] {
            let set = rig.prepare(way, load).unwrap();
            rig.round(way, load, &load.offsets()[..7], set).unwrap();
            assert_eq!(rig.verify(way, load).unwrap_err().to_string(), "wrong bytes arrived");
            rig.time(way, load, Duration::ZERO).unwrap();
        }
    }
}
