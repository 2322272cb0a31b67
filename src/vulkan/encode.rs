//! Turns a [`Plan`] into command buffers.
//!
//! Every address in a plan lies in a block that stays alive until the plan's submit has finished,
//! and the planner has already met Vulkan's rules on sizes, alignment and overlap. The unsafe blocks
//! here rest on those two facts.

use std::slice;
use std::sync::Arc;

use ash::vk::{self, Handle};
use smallvec::SmallVec;

use super::scatter::{SETS_PER_POOL, ScatterPipeline};
use super::{CommandList, CommandPools, Gpu, HostBytes, Lease, Live, Receipt, Region, Store};
use crate::error::Outcome;
use crate::plan::{Barrier, Extent, Marker, Op, Plan, Scatter, Serial, Transfer, block_of};
use crate::stats::Stats;

/// What one queue encodes with.
pub(crate) struct Encoder {
    store: Arc<Store>,
    pools: Arc<CommandPools>,
    scatter: ScatterPipeline,
    /// The debug group that all its commands lie in, on a queue that shows labels.
    group: Option<Arc<str>>,
}

/// Command buffers that are ready to submit. Dropping it gives them back, with their table.
#[derive(Default)]
pub(crate) struct CommandBuffers {
    /// In order, with the caller's own among them.
    handles: SmallVec<[vk::CommandBuffer; 4]>,
    /// Where each segment's handles end.
    ends: SmallVec<[usize; 4]>,
    lists: SmallVec<[CommandList; 2]>,
    receipt: Option<Receipt>,
    table: Option<Lease>,
    stats: Stats,
}

impl CommandBuffers {
    pub(super) fn segments(&self) -> impl Iterator<Item = &[vk::CommandBuffer]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.handles[start..end])
    }

    /// The last that its commands leave.
    pub(crate) fn receipt(&self) -> Option<Receipt> {
        self.receipt
    }

    /// The commands that it holds.
    pub(crate) fn stats(&self) -> Stats {
        self.stats
    }

    pub(crate) fn use_until(&mut self, serial: Serial) {
        self.lists.iter_mut().for_each(|list| list.use_until(serial));
        self.table.iter_mut().for_each(|table| table.use_until(serial));
    }
}

impl Encoder {
    /// The caller must [`destroy`](Self::destroy) it.
    pub(crate) fn new(
        store: Arc<Store>,
        pools: Arc<CommandPools>,
        (with_shader, with_labels): (bool, bool),
        live: Live<'_>,
    ) -> Outcome<Self> {
        let scatter = if with_shader { ScatterPipeline::new(live)? } else { Default::default() };
        Ok(Self { store, pools, scatter, group: with_labels.then(|| "vkbuf".into()) })
    }

    /// Copy regions do the work of the dispatches that `table` has no room for.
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
            groups: self.group.iter().cloned().collect(),
            sets: SmallVec::new(),
            table_room: table.as_ref().map_or(Extent::default(), Lease::extent),
            encoded: CommandBuffers { table, ..CommandBuffers::default() },
        };
        plan.ops.iter().try_for_each(|op| encoding.op(op, plan))?;
        Ok(encoding.encoded)
    }

    /// # Safety
    ///
    /// The `VkDevice` is alive, and the GPU has finished with all that was encoded.
    pub(crate) unsafe fn destroy(self, gpu: &Gpu) {
        // SAFETY: by the contract above.
        unsafe {
            self.scatter.destroy(gpu);
            self.pools.destroy(gpu);
        }
    }
}

struct Encoding<'a> {
    encoder: &'a Encoder,
    live: Live<'a>,
    /// The last source block and the last destination block, to spare the store's lock.
    blocks: [Option<Region>; 2],
    open: Option<CommandList>,
    /// The debug groups that the current op lies in. `open` has begun them all.
    groups: SmallVec<[Arc<str>; 2]>,
    /// Descriptor sets that no dispatch has used.
    sets: SmallVec<[vk::DescriptorSet; SETS_PER_POOL]>,
    /// The part of the table's lease that no dispatch has used.
    table_room: Extent,
    encoded: CommandBuffers,
}

/// The most regions in one copy command, which bounds the heap memory for them.
const MAX_REGIONS: usize = 1 << 16;
const SOURCE: usize = 0;
const DESTINATION: usize = 1;

impl Encoding<'_> {
    fn op(&mut self, op: &Op, plan: &Plan) -> Outcome {
        let device = &self.live.gpu().device;
        match *op {
            Op::Barrier(barrier) => self.barrier(barrier)?,
            Op::Fill { destination, value } => {
                let (list, to) = (self.list()?.handle(), self.region(DESTINATION, destination));
                let len = destination.len();
                // SAFETY: whole words (VUID-vkCmdFillBuffer-dstOffset-00025, -size-00028).
                unsafe { device.cmd_fill_buffer(list, to.handle, to.offset(), len, value) };
                self.encoded.stats.fill_commands += 1;
            }
            Op::Update(update) => self.update(update)?,
            Op::Copy(ref regions) => self.copy(plan.regions[regions.clone()].iter().copied())?,
            Op::Scatter(ref scatter) => match self.scatter(scatter, plan) {
                Ok(true) => {}
                Err(reason) if !reason.is_out_of_memory() => return Err(reason),
                // A flush must get through when memory is full, since only it can free any.
                _ => self.copy(scatter.transfers(&plan.table))?,
            },
            Op::Raw(handle) => {
                self.end_list()?;
                self.encoded.handles.push(vk::CommandBuffer::from_raw(handle));
            }
            Op::Marker(ref marker) => self.marker(marker)?,
            Op::Receipt if self.live.gpu().gives_receipts() => {
                let live = self.live;
                // SAFETY: an open list is recording, and only the main queue's plans ask for a receipt.
                self.encoded.receipt = Some(unsafe { self.list()?.add_receipt(live) }?);
            }
            Op::Receipt => {}
            Op::EndOfSegment => {
                self.end_list()?;
                self.encoded.ends.push(self.encoded.handles.len());
            }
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
        known
            .unwrap_or_else(|| *self.blocks[side].insert(self.encoder.store.region(extent)))
            .at(extent)
    }

    fn barrier(&mut self, barrier: Barrier) -> Outcome {
        let (after, before) = (barrier.after.flags(), barrier.before.flags());
        let (written, access) = barrier.accesses();
        let memory =
            [vk::MemoryBarrier::default().src_access_mask(written).dst_access_mask(access)];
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

    /// The transfers go from one block to one block.
    fn copy(&mut self, transfers: impl Iterator<Item = Transfer>) -> Outcome {
        let (list, mut transfers) = (self.list()?.handle(), transfers.peekable());
        while let Some(&first) = transfers.peek() {
            let from = self.region(SOURCE, first.source_extent());
            let to = self.region(DESTINATION, first.destination);
            let regions = transfers.by_ref().take(MAX_REGIONS).map(|transfer| vk::BufferCopy {
                src_offset: from.offset_of(transfer.source),
                dst_offset: to.offset_of(transfer.destination.start),
                size: transfer.destination.len(),
            });
            let (regions, device) =
                (SmallVec::<[_; 8]>::from_iter(regions), &self.live.gpu().device);
            // SAFETY: no byte is written twice, or both read and written
            // (VUID-vkCmdCopyBuffer-pRegions-00117).
            unsafe { device.cmd_copy_buffer(list, from.handle, to.handle, &regions) };
            self.encoded.stats.copy_commands += 1;
            self.encoded.stats.copy_regions += regions.len() as u64;
        }
        Ok(())
    }

    /// It records nothing if it fails, or returns `false` for want of a table.
    fn scatter(&mut self, scatter: &Scatter, plan: &Plan) -> Outcome<bool> {
        let (entries, live) = (&plan.table[scatter.table.clone()], self.live);
        let has_room = self.table_room.len() >= scatter.table_bytes();
        let Some(lease) = self.encoded.table.as_mut().filter(|_| has_room) else {
            return Ok(false);
        };
        let table = self.table_room.take(scatter.table_bytes()).take(size_of_val(entries) as u64);
        let mut bytes = lease.bytes(table, live);
        bytes.write_short(bytemuck::cast_slice(entries));
        bytes.flush()?;
        let table = lease.region().at(table);

        let pipeline = &self.encoder.scatter;
        if self.sets.is_empty() {
            self.sets =
                self.list()?.add_descriptors(|| pipeline.create_descriptors(live))?.1.into();
        }
        let set = self.sets.pop().expect("a pool has sets");
        let (list, source) = (self.list()?.handle(), self.region(SOURCE, scatter.source));
        let bindings = [table, source, self.region(DESTINATION, scatter.destination)];
        // SAFETY: the list is recording, and nothing else has the set.
        unsafe { pipeline.dispatch(live, (list, set), bindings, scatter) };
        self.encoded.stats.scatter_dispatches += 1;
        self.encoded.stats.scatter_entries += scatter.entries() as u64;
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
