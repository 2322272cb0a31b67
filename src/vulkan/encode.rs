//! Turns a [`Plan`] into command buffers.
//!
//! Every address in a plan lies in a block that stays alive until the plan's submit has finished,
//! and the planner has already met Vulkan's rules on sizes, alignment and overlap. The unsafe blocks
//! here rest on those two facts.

use std::slice;
use std::sync::Arc;

use ash::vk::{self, Handle};

use super::scatter::{SETS_PER_POOL, ScatterPipeline};
use super::{CommandList, CommandPools, Gpu, HostBytes, Lease, Live, Region, Store};
use crate::error::Outcome;
use crate::plan::{Barrier, Extent, Marker, Plan, Scatter, Serial, Step, Transfer, block_of};
use crate::stats::Stats;

/// What one queue encodes with.
pub(crate) struct Encoder {
    store: Arc<Store>,
    pools: Arc<CommandPools>,
    scatter: ScatterPipeline,
}

/// Command buffers that are ready to submit. Dropping it gives them back, with their table.
#[derive(Default)]
pub(crate) struct CommandBuffers {
    /// In order, with the caller's own among them.
    handles: Vec<vk::CommandBuffer>,
    lists: Vec<CommandList>,
    table: Option<Lease>,
    stats: Stats,
}

impl CommandBuffers {
    pub(super) fn handles(&self) -> &[vk::CommandBuffer] {
        &self.handles
    }

    /// The commands that it holds.
    pub(crate) fn stats(&self) -> Stats {
        self.stats
    }

    pub(super) fn use_until(&mut self, serial: Serial) {
        self.lists.iter_mut().for_each(|list| list.use_until(serial));
        self.table.iter_mut().for_each(|table| table.use_until(serial));
    }
}

impl Encoder {
    /// The caller must [`destroy`](Self::destroy) it.
    pub(crate) fn new(
        store: Arc<Store>,
        pools: Arc<CommandPools>,
        with_shader: bool,
        live: Live<'_>,
    ) -> Outcome<Self> {
        let scatter = if with_shader { ScatterPipeline::new(live)? } else { Default::default() };
        Ok(Self { store, pools, scatter })
    }

    /// `table` has [`Plan::table_bytes`]. With none, copy regions do the work of the dispatches.
    ///
    /// # Safety
    ///
    /// The plan comes from this queue's planner, and every address in it lies in a live block.
    pub(crate) unsafe fn encode(
        &self,
        plan: &Plan,
        table: Option<Lease>,
        live: Live<'_>,
    ) -> Outcome<CommandBuffers> {
        let mut encoding = Encoding {
            encoder: self,
            live,
            blocks: [None; 2],
            open: None,
            groups: Vec::new(),
            descriptors: (vk::DescriptorPool::null(), 0),
            table_room: table.as_ref().map_or(Extent::default(), Lease::extent),
            encoded: CommandBuffers { table, ..CommandBuffers::default() },
        };
        plan.steps.iter().try_for_each(|step| encoding.step(step, plan))?;
        encoding.end_list()?;
        Ok(encoding.encoded)
    }

    /// # Safety
    ///
    /// The `VkDevice` is alive, and the GPU has finished with all that was encoded.
    pub(crate) unsafe fn destroy(self, gpu: &Gpu) {
        // SAFETY: by the contract above.
        unsafe {
            self.scatter.destroy(gpu);
            self.pools.destroy(gpu, true);
        }
    }
}

struct Encoding<'a> {
    encoder: &'a Encoder,
    live: Live<'a>,
    /// The last source block and the last destination block, to spare the store's lock.
    blocks: [Option<Region>; 2],
    open: Option<CommandList>,
    /// The debug groups that the current step lies in. `open` has begun them all.
    groups: Vec<Arc<str>>,
    /// A pool, and how many more sets it has.
    descriptors: (vk::DescriptorPool, usize),
    /// The part of the table's lease that no dispatch has used.
    table_room: Extent,
    encoded: CommandBuffers,
}

const SOURCE: usize = 0;
const DESTINATION: usize = 1;

impl Encoding<'_> {
    fn step(&mut self, step: &Step, plan: &Plan) -> Outcome {
        let device = &self.live.gpu().device;
        match *step {
            Step::Barrier(barrier) => self.barrier(barrier)?,
            Step::Fill { destination, value } => {
                let (list, to) = (self.list()?.handle(), self.region(DESTINATION, destination));
                let len = destination.len();
                // SAFETY: whole words (VUID-vkCmdFillBuffer-dstOffset-00025, -size-00028).
                unsafe { device.cmd_fill_buffer(list, to.handle, to.offset(), len, value) };
                self.encoded.stats.fill_commands += 1;
            }
            Step::Update(update) => self.update(update)?,
            Step::Copy(ref regions) => self.copy(&plan.regions[regions.clone()])?,
            Step::Scatter(ref scatter) => match self.scatter(scatter, plan) {
                Ok(true) => {}
                Err(reason) if !reason.is_out_of_memory() => return Err(reason),
                // A flush must get through when memory is full, since only it can free any.
                _ => self.copy(&Vec::from_iter(scatter.transfers(&plan.table)))?,
            },
            Step::Raw(handle) => {
                self.end_list()?;
                self.encoded.handles.push(vk::CommandBuffer::from_raw(handle));
            }
            Step::Marker(ref marker) => self.marker(marker)?,
        }
        Ok(())
    }

    #[inline]
    fn list(&mut self) -> Outcome<&mut CommandList> {
        Ok(match &mut self.open {
            Some(list) => list,
            none => none.insert(self.encoder.pools.begin(&self.groups, self.live)?),
        })
    }

    fn end_list(&mut self) -> Outcome {
        let Some(list) = self.open.take() else { return Ok(()) };
        // SAFETY: an open list is recording, inside exactly these groups.
        unsafe { list.end(self.groups.len(), self.live) }?;
        self.encoded.handles.push(list.handle());
        self.encoded.lists.push(list);
        Ok(())
    }

    #[inline]
    fn region(&mut self, side: usize, extent: Extent) -> Region {
        let known =
            self.blocks[side].filter(|last| block_of(last.extent.start) == block_of(extent.start));
        let mut region =
            known.unwrap_or_else(|| *self.blocks[side].insert(self.encoder.store.region(extent)));
        region.extent = extent;
        region
    }

    fn barrier(&mut self, barrier: Barrier) -> Outcome {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let (after, before) =
            (Stage::from_raw(barrier.after.flags()), Stage::from_raw(barrier.before.flags()));
        let (written, access) = barrier.accesses();
        let memory = [vk::MemoryBarrier::default()
            .src_access_mask(Access::from_raw(written))
            .dst_access_mask(Access::from_raw(access))];
        let (list, device) = (self.list()?.handle(), &self.live.gpu().device);
        let flags = vk::DependencyFlags::empty();
        // SAFETY: every queue has these stages, but for those that the engine has vouched for.
        unsafe { device.cmd_pipeline_barrier(list, after, before, flags, &memory, &[], &[]) };
        self.encoded.stats.barriers += 1;
        Ok(())
    }

    fn update(&mut self, update: Transfer) -> Outcome {
        let (list, to) = (self.list()?.handle(), self.region(DESTINATION, update.destination));
        let from = self.region(SOURCE, update.source_extent());
        let block = from.host().expect("the host wrote the source");
        // SAFETY: the host has finished writing the source. It is whole words, and at most 65,536
        // bytes (VUID-vkCmdUpdateBuffer-dataSize-00037, -00038).
        unsafe {
            let pointer = HostBytes::new(block, from.extent, self.live).pointer();
            let data = slice::from_raw_parts(pointer, from.extent.len() as usize);
            self.live.gpu().device.cmd_update_buffer(list, to.handle, to.offset(), data);
        }
        self.encoded.stats.update_commands += 1;
        Ok(())
    }

    fn copy(&mut self, transfers: &[Transfer]) -> Outcome {
        let list = self.list()?.handle();
        let from = self.region(SOURCE, transfers[0].source_extent());
        let to = self.region(DESTINATION, transfers[0].destination);
        let regions = Vec::from_iter(transfers.iter().map(|transfer| vk::BufferCopy {
            src_offset: from.offset_of(transfer.source),
            dst_offset: to.offset_of(transfer.destination.start),
            size: transfer.destination.len(),
        }));
        // SAFETY: no byte is written twice, or both read and written (VUID-vkCmdCopyBuffer-pRegions-00117).
        unsafe { self.live.gpu().device.cmd_copy_buffer(list, from.handle, to.handle, &regions) };
        self.encoded.stats.copy_commands += 1;
        self.encoded.stats.copy_regions += regions.len() as u64;
        Ok(())
    }

    /// It records nothing if it fails, or returns `false` for want of a table.
    fn scatter(&mut self, scatter: &Scatter, plan: &Plan) -> Outcome<bool> {
        let (Some(lease), live) = (&mut self.encoded.table, self.live) else { return Ok(false) };
        let entries = &plan.table[scatter.entries.clone()];
        let table = self.table_room.take(scatter.table_bytes()).take(size_of_val(entries) as u64);
        let mut bytes = lease.bytes(table, live);
        bytes.write_short(bytemuck::cast_slice(entries));
        bytes.flush()?;
        if self.descriptors.1 == 0 {
            self.descriptors = (self.list()?.add_descriptor_pool(live)?, SETS_PER_POOL);
        }
        self.descriptors.1 -= 1;
        let (Encoder { store, scatter: pipeline, .. }, list) =
            (self.encoder, self.list()?.handle());
        let bindings = [table, scatter.source, scatter.destination].map(|e| store.region(e));
        // SAFETY: the list is recording, and the pool has a set left.
        unsafe {
            pipeline.dispatch(live, list, self.descriptors.0, bindings, entries.len() as u32)
        }?;
        self.encoded.stats.scatter_dispatches += 1;
        self.encoded.stats.scatter_entries += entries.len() as u64;
        Ok(true)
    }

    fn marker(&mut self, marker: &Marker) -> Outcome {
        let (gpu, open) = (self.live.gpu(), self.open.as_ref().map(CommandList::handle));
        // SAFETY: an open list is recording, and `finish` saw that the groups balance.
        unsafe {
            match marker {
                Marker::Push(name) => {
                    open.inspect(|&list| gpu.begin_groups(list, slice::from_ref(name)));
                    self.groups.push(Arc::clone(name));
                }
                Marker::Pop => {
                    open.inspect(|&list| gpu.end_groups(list, 1));
                    self.groups.pop();
                }
                Marker::Insert(name) => gpu.insert_marker(self.list()?.handle(), name),
            }
        }
        Ok(())
    }
}
