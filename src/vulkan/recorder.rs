//! Records a [`Plan`] and submits it.
//!
//! Every address in a plan lies in a block that stays alive until the plan's serial is reached, and
//! the planner has already met Vulkan's rules on sizes, alignment and overlap. The unsafe blocks
//! here rest on those two facts.

use std::slice;
use std::sync::Arc;

use ash::vk::{self, Handle};

use super::scatter::{SETS_PER_POOL, ScatterPipeline};
use super::{CommandList, Garbage, Gpu, Placement, Region, Store, failed};
use crate::error::{ErrorKind, Outcome};
use crate::plan::{Barrier, Extent, Marker, Plan, Scatter, Step, Transfer, block_of, offset_of};
use crate::quick_lock::QuickLock;
use crate::stats::Stats;

/// What a submit waits for and signals, besides the timeline. Binary semaphores ignore the value.
#[derive(Clone, Debug, Default)]
pub(crate) struct Signals {
    pub(crate) waits: Vec<(vk::Semaphore, u64)>,
    pub(crate) signals: Vec<(vk::Semaphore, u64)>,
    pub(crate) fence: vk::Fence,
}

pub(crate) struct Recorder {
    gpu: Arc<Gpu>,
    timeline: vk::Semaphore,
    scatter: ScatterPipeline,
}

impl Recorder {
    pub(crate) fn new(gpu: Arc<Gpu>, timeline: vk::Semaphore) -> Outcome<Self> {
        let mut recorder = Self { gpu, timeline, scatter: ScatterPipeline::default() };
        if recorder.gpu.has_compute {
            recorder.scatter.create(&recorder.gpu)?;
        }
        Ok(recorder)
    }

    /// Returns what the submit cost. After a failure nothing has run, unless the device is lost.
    pub(crate) fn submit(
        &self,
        store: &QuickLock<Store>,
        plan: &Plan,
        signals: &Signals,
        serial: u64,
    ) -> Outcome<Stats> {
        let mut submit = Submit {
            recorder: self,
            store,
            blocks: [None; 2],
            open: None,
            groups: Vec::new(),
            finished: Vec::new(),
            descriptors: (vk::DescriptorPool::null(), 0),
            taken: Vec::new(),
            stats: Stats { submits: 1, ..Stats::default() },
        };
        let result = plan
            .steps
            .iter()
            .try_for_each(|step| submit.step(step, plan))
            .and_then(|()| submit.end_list())
            .and_then(|()| self.queue_submit(&submit.finished, signals, serial));
        let never_ran = result.as_ref().is_err_and(|reason| reason.kind() != ErrorKind::DeviceLost);
        let mut store = store.lock();
        for garbage in submit.taken {
            store.retire(garbage, if never_ran { 0 } else { serial });
        }
        result.map(|()| submit.stats)
    }

    fn queue_submit(&self, lists: &[vk::CommandBuffer], signals: &Signals, serial: u64) -> Outcome {
        let (waits, wait_values): (Vec<_>, Vec<_>) = signals.waits.iter().copied().unzip();
        let stages = vec![vk::PipelineStageFlags::ALL_COMMANDS; waits.len()];
        let (semaphores, values): (Vec<_>, Vec<_>) =
            signals.signals.iter().copied().chain([(self.timeline, serial)]).unzip();
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&wait_values)
            .signal_semaphore_values(&values);
        let info = vk::SubmitInfo::default()
            .wait_semaphores(&waits)
            .wait_dst_stage_mask(&stages)
            .command_buffers(lists)
            .signal_semaphores(&semaphores)
            .push_next(&mut timeline);
        let Gpu { device, raw, .. } = &*self.gpu;
        // SAFETY: the queue's lock is held; serials only grow (VUID-VkSubmitInfo-pSignalSemaphores-
        // 03242); the caller of `submit_with` vouches for the other semaphores and the fence.
        raw.lock
            .with(|| unsafe { device.queue_submit(raw.queue, &[info], signals.fence) })
            .map_err(failed("vkQueueSubmit"))
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        // SAFETY: teardown drops the recorder after the GPU has finished and before the owner.
        unsafe { self.scatter.destroy(&self.gpu) };
    }
}

struct Submit<'a> {
    recorder: &'a Recorder,
    store: &'a QuickLock<Store>,
    /// The last source block and the last destination block, to spare the store's lock.
    blocks: [Option<Region>; 2],
    open: Option<CommandList>,
    /// The debug groups that the current step lies in. `open` has begun them all.
    groups: Vec<Arc<str>>,
    finished: Vec<vk::CommandBuffer>,
    /// A pool, and how many more sets it has.
    descriptors: (vk::DescriptorPool, usize),
    /// All that goes back to the store.
    taken: Vec<Garbage>,
    stats: Stats,
}

const SOURCE: usize = 0;
const DESTINATION: usize = 1;

impl Submit<'_> {
    fn step(&mut self, step: &Step, plan: &Plan) -> Outcome {
        let gpu = &*self.recorder.gpu;
        match *step {
            Step::Barrier(barrier) => self.barrier(barrier)?,
            Step::Fill { destination, value } => {
                let (list, to) = (self.list()?, self.region(DESTINATION, destination));
                // SAFETY: whole words (VUID-vkCmdFillBuffer-dstOffset-00025, -size-00028).
                unsafe {
                    gpu.device.cmd_fill_buffer(
                        list,
                        to.handle,
                        to.offset(),
                        destination.len(),
                        value,
                    )
                };
                self.stats.fill_commands += 1;
            }
            Step::Update(update) => {
                let (list, to) = (self.list()?, self.region(DESTINATION, update.destination));
                let from =
                    self.region(SOURCE, update.source_extent()).host().expect("the host wrote it");
                // SAFETY: the host has finished writing the source. It is whole words, and at most
                // 65,536 bytes (VUID-vkCmdUpdateBuffer-dataSize-00037, -00038).
                unsafe {
                    let data =
                        std::slice::from_raw_parts(from.pointer(), from.extent.len() as usize);
                    gpu.device.cmd_update_buffer(list, to.handle, to.offset(), data);
                }
                self.stats.update_commands += 1;
            }
            Step::Copy(ref regions) => self.copy(&plan.regions[regions.clone()])?,
            Step::Scatter(ref scatter) => match self.scatter(scatter, plan) {
                // A flush must get through when memory is full, since only it can free any.
                Err(reason) if reason.is_out_of_memory() => {
                    self.copy(&Vec::from_iter(scatter.transfers(&plan.table)))?;
                }
                result => result?,
            },
            Step::Raw(handle) => {
                self.end_list()?;
                self.finished.push(vk::CommandBuffer::from_raw(handle));
            }
            Step::Marker(ref marker) => self.marker(marker)?,
        }
        Ok(())
    }

    #[inline]
    fn list(&mut self) -> Outcome<vk::CommandBuffer> {
        if let Some(list) = self.open {
            return Ok(list.handle);
        }
        let list = self.store.lock().take_command_list()?;
        self.taken.push(Garbage::Commands(list));
        // SAFETY: the list is ours, and teardown waits for the submit lock.
        unsafe {
            list.begin(&self.recorder.gpu)?;
            self.recorder.gpu.begin_groups(list.handle, &self.groups);
        }
        Ok(self.open.insert(list).handle)
    }

    fn end_list(&mut self) -> Outcome {
        let Some(list) = self.open.take() else { return Ok(()) };
        self.finished.push(list.handle);
        // SAFETY: `list` began it, and its groups.
        unsafe {
            self.recorder.gpu.end_groups(list.handle, self.groups.len());
            list.end(&self.recorder.gpu)
        }
    }

    #[inline]
    fn region(&mut self, side: usize, extent: Extent) -> Region {
        let known =
            self.blocks[side].filter(|last| block_of(last.extent.start) == block_of(extent.start));
        let mut region =
            known.unwrap_or_else(|| *self.blocks[side].insert(self.store.lock().region(extent)));
        region.extent = extent;
        region
    }

    fn barrier(&mut self, barrier: Barrier) -> Outcome {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        // The low bits of the two kinds of stage mask agree. The rest have no older form.
        let after = u32::try_from(barrier.after.0).map_or(Stage::ALL_COMMANDS, Stage::from_raw);
        let (mut before, mut access) = (Stage::empty(), Access::empty());
        if barrier.before_queue {
            before |= Stage::ALL_COMMANDS;
            access |= Access::MEMORY_READ | Access::MEMORY_WRITE;
        }
        if barrier.before_host {
            before |= Stage::HOST;
            access |= Access::HOST_READ;
        }
        let memory = [vk::MemoryBarrier::default()
            .src_access_mask(Access::MEMORY_WRITE)
            .dst_access_mask(access)];
        let list = self.list()?;
        // SAFETY: every queue has these stages, but for those that `record_raw`'s caller vouches for.
        unsafe {
            self.recorder.gpu.device.cmd_pipeline_barrier(
                list,
                after,
                before,
                Default::default(),
                &memory,
                &[],
                &[],
            )
        };
        self.stats.barriers += 1;
        Ok(())
    }

    fn copy(&mut self, transfers: &[Transfer]) -> Outcome {
        let list = self.list()?;
        let from = self.region(SOURCE, transfers[0].source_extent());
        let to = self.region(DESTINATION, transfers[0].destination);
        let regions = Vec::from_iter(transfers.iter().map(|transfer| vk::BufferCopy {
            src_offset: offset_of(transfer.source),
            dst_offset: offset_of(transfer.destination.start),
            size: transfer.destination.len(),
        }));
        // SAFETY: no byte is written twice, or both read and written (VUID-vkCmdCopyBuffer-pRegions-00117).
        unsafe { self.recorder.gpu.device.cmd_copy_buffer(list, from.handle, to.handle, &regions) };
        self.stats.copy_commands += 1;
        self.stats.copy_regions += regions.len() as u64;
        Ok(())
    }

    /// A failure records nothing.
    fn scatter(&mut self, scatter: &Scatter, plan: &Plan) -> Outcome {
        let Recorder { gpu, scatter: pipeline, .. } = self.recorder;
        let entries = &plan.table[scatter.entries.clone()];
        let bytes: &[u8] = bytemuck::cast_slice(entries);
        let table = self
            .store
            .lock()
            .allocate_host(bytes.len() as u64, Placement::Shared { label: Some("vkbuf table") })?;
        self.taken.push(Garbage::Region(table.extent));
        // SAFETY: the region is new, and at least as long as the table.
        unsafe {
            table.pointer().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            table.flush(gpu)?;
        }
        let bindings = {
            let store = self.store.lock();
            [
                Extent::new(table.extent.start, bytes.len() as u64),
                scatter.source,
                scatter.destination,
            ]
            .map(|e| store.region(e))
        };
        let (list, pool) = (self.list()?, self.descriptor_pool()?);
        // SAFETY: the list is recording, and the pool has a set left.
        unsafe { pipeline.dispatch(gpu, list, pool, bindings, entries.len() as u32) }?;
        self.stats.scatter_dispatches += 1;
        self.stats.scatter_entries += entries.len() as u64;
        Ok(())
    }

    /// A pool with room for one more set, which counts as taken.
    fn descriptor_pool(&mut self) -> Outcome<vk::DescriptorPool> {
        if self.descriptors.1 == 0 {
            let pool = self.store.lock().take_descriptor_pool()?;
            self.taken.push(Garbage::Descriptors(pool));
            // SAFETY: the store hands out only pools that the GPU has finished with.
            unsafe { self.recorder.gpu.device.reset_descriptor_pool(pool, Default::default()) }
                .map_err(failed("vkResetDescriptorPool"))?;
            self.descriptors = (pool, SETS_PER_POOL);
        }
        self.descriptors.1 -= 1;
        Ok(self.descriptors.0)
    }

    fn marker(&mut self, marker: &Marker) -> Outcome {
        let gpu = &*self.recorder.gpu;
        // SAFETY: an open list is recording, and `finish` saw that the groups balance.
        unsafe {
            match marker {
                Marker::Push(name) => {
                    self.open.inspect(|list| gpu.begin_groups(list.handle, slice::from_ref(name)));
                    self.groups.push(Arc::clone(name));
                }
                Marker::Pop => {
                    self.open.inspect(|list| gpu.end_groups(list.handle, 1));
                    self.groups.pop();
                }
                Marker::Insert(name) => gpu.insert_marker(self.list()?, name),
            }
        }
        Ok(())
    }
}
