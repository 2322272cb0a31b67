//! Stand-ins that note which bytes and objects each command buffer uses.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;

use ash::vk::{self, AccessFlags as Mask, PipelineStageFlags as Stages};

use super::hazards::{Access, Scope};
use super::memory::Span;
use super::state::{Object, State, array, call, try_call};
use super::{Check, Family};

#[derive(Clone)]
pub(super) enum Command {
    Touch(Vec<(Access, Span)>),
    Barrier(Scope, Scope),
    /// A dispatch of vkbuf's shader, with the bound table, source and destination, and its push constants.
    Scatter([Span; 3], [u32; 5]),
}

#[derive(Clone)]
pub(super) struct Recording {
    pool: vk::CommandPool,
    pub commands: Vec<Command>,
    pub objects: BTreeSet<Object>,
    pub ended: bool,
    bound_set: vk::DescriptorSet,
    constants: [u32; 5],
    /// The debug groups that it has begun and not ended.
    pub groups: Vec<String>,
}

impl Recording {
    pub fn new(pool: vk::CommandPool) -> Self {
        Self {
            pool,
            commands: Vec::new(),
            objects: BTreeSet::from([Object::of(pool)]),
            ended: false,
            bound_set: vk::DescriptorSet::null(),
            constants: [0; 5],
            groups: Vec::new(),
        }
    }
}

#[derive(Clone)]
pub(super) struct Set {
    pub pool: vk::DescriptorPool,
    /// Its storage buffers.
    pub bindings: BTreeMap<u32, (vk::Buffer, Span)>,
}

impl Set {
    pub fn new(pool: vk::DescriptorPool) -> Self {
        let bindings = BTreeMap::new();
        Self { pool, bindings }
    }
}

#[derive(Default)]
pub(super) struct Recordings {
    pub buffers: BTreeMap<vk::CommandBuffer, Recording>,
    pub pools: BTreeMap<vk::CommandPool, Vec<vk::CommandBuffer>>,
    pub families: BTreeMap<vk::CommandPool, Family>,
    pub sets: BTreeMap<vk::DescriptorSet, Set>,
    /// Every stage that a barrier has named.
    pub barrier_stages: Stages,
    /// How many transfers and dispatches have been recorded outside any debug group.
    pub unlabelled: usize,
}

impl State {
    fn recording(&mut self, commands: vk::CommandBuffer) -> &mut Recording {
        (self.recordings.buffers.get_mut(&commands)).expect("the command buffer is alive")
    }

    /// Notes that `commands` needs `buffer` and the memory under `span`.
    fn uses(&mut self, commands: vk::CommandBuffer, buffer: vk::Buffer, span: &Span) {
        let memory = self.memory.owner(span).unwrap_or_default();
        (self.recording(commands).objects).extend([Object::of(buffer), Object::of(memory)]);
    }

    fn transfer(
        &mut self,
        commands: vk::CommandBuffer,
        ranges: impl IntoIterator<Item = (Access, vk::Buffer, u64, u64)>,
    ) {
        let mut accesses = Vec::new();
        for (access, buffer, offset, size) in ranges {
            let span = self.memory.span(buffer, offset, size);
            self.uses(commands, buffer, &span);
            accesses.push((access, span));
        }
        self.check_overlaps(&mut accesses);
        self.push(commands, Command::Touch(accesses));
    }

    fn push(&mut self, commands: vk::CommandBuffer, command: Command) {
        self.recordings.unlabelled += usize::from(self.recording(commands).groups.is_empty());
        self.recording(commands).commands.push(command);
    }

    /// Checks the accesses of one command against each other, and drops the empty ones.
    fn check_overlaps(&mut self, accesses: &mut Vec<(Access, Span)>) {
        accesses.retain(|(_, span)| !span.is_empty());
        accesses.sort_unstable_by_key(|(_, span)| span.start);
        let (mut touched_to, mut written_to) = (0, 0);
        for (access, span) in accesses {
            if span.start < if access.writes() { touched_to } else { written_to } {
                self.report(Check::Overlap, format!("{access:?} of {span:x?}"));
            }
            touched_to = touched_to.max(span.end);
            if access.writes() {
                written_to = written_to.max(span.end);
            }
        }
    }

    /// What a scatter really touches, by the table's contents now.
    pub fn decode_scatter(
        &mut self,
        [table, source, target]: [Span; 3],
        shape: [u32; 5],
    ) -> Vec<(Access, Span)> {
        let [count, _, packed_words, packed_from, in_vectors] = shape.map(u64::from);
        let bytes = self.memory.bytes(&table).unwrap_or_default();
        let words: Vec<u64> = (bytes.chunks_exact(4))
            .map(|word| u32::from_le_bytes(word.try_into().unwrap()).into())
            .collect();
        let entry = |index: u64| match packed_words {
            0 => [0, 1, 2].map(|field| words[3 * index as usize + field]),
            _ => [packed_from + index * packed_words, words[index as usize], packed_words],
        };
        let mut accesses = vec![(Access::ShaderRead, table)];
        for [from, to, len] in (0..count).map(entry).filter(|entry| entry[1] != u32::MAX.into()) {
            for (access, bound, first) in
                [(Access::ShaderRead, &source, from), (Access::ShaderWrite, &target, to)]
            {
                let end = 4 * (first + len);
                self.check_limit("a scatter entry's end", end, bound.end - bound.start);
                self.check_multiple("a scatter entry's edge", first | len, 1 + 3 * in_vectors);
                accesses.push((access, bound.start + 4 * first..bound.end.min(bound.start + end)));
            }
        }
        self.check_overlaps(&mut accesses);
        accesses
    }

    /// Checks that a command buffer and its buffers may be used on a queue of `family`.
    pub fn check_family(&mut self, recording: &Recording, family: Family) {
        if self.recordings.families[&recording.pool] != family {
            self.report(Check::Family, format!("{family:?} got another family's command buffer"));
        }
        for object in &recording.objects {
            let owner = self.exclusive.get_mut(object).map(|owner| *owner.get_or_insert(family));
            if owner.is_some_and(|owner| owner != family) {
                self.report(Check::Family, format!("{object:?} is EXCLUSIVE, and used by both"));
            }
        }
    }

    fn require_compute(&mut self, commands: vk::CommandBuffer, what: &str) {
        let pool = self.recording(commands).pool;
        if !self.profile.compute || self.recordings.families[&pool] == Family::Transfer {
            self.report(Check::Limit, format!("{what} on a queue without compute"));
        }
    }
}

pub(super) unsafe extern "system" fn begin(
    commands: vk::CommandBuffer,
    info: *const vk::CommandBufferBeginInfo<'_>,
) -> vk::Result {
    try_call(commands, "vkBeginCommandBuffer", |state, real| {
        state.require_idle(Object::of(commands), "vkBeginCommandBuffer");
        let recording = state.recording(commands);
        *recording = Recording::new(recording.pool);
        real.begin_command_buffer(commands, &*info)
    })
}

pub(super) unsafe extern "system" fn end(commands: vk::CommandBuffer) -> vk::Result {
    try_call(commands, "vkEndCommandBuffer", |state, real| {
        state.recording(commands).ended = true;
        real.end_command_buffer(commands)
    })
}

pub(super) unsafe extern "system" fn begin_label(
    commands: vk::CommandBuffer,
    label: *const vk::DebugUtilsLabelEXT<'_>,
) {
    call(commands, "vkCmdBeginDebugUtilsLabelEXT", |state, _| {
        state.require_compute(commands, "a debug group, which older layers refuse");
        let name = (*label).label_name_as_c_str().unwrap().to_string_lossy();
        state.recording(commands).groups.push(name.into_owned());
    });
}

/// Vulkan lets a group span command buffers, and Mesa 22.3 then corrupts its heap.
pub(super) unsafe extern "system" fn end_label(commands: vk::CommandBuffer) {
    call(commands, "vkCmdEndDebugUtilsLabelEXT", |state, _| {
        if state.recording(commands).groups.pop().is_none() {
            state.report(Check::Limit, "a command buffer ended another's debug group".into());
        }
    });
}

pub(super) unsafe extern "system" fn barrier(
    commands: vk::CommandBuffer,
    source: Stages,
    target: Stages,
    flags: vk::DependencyFlags,
    global_count: u32,
    globals: *const vk::MemoryBarrier<'_>,
    buffer_count: u32,
    buffers: *const vk::BufferMemoryBarrier<'_>,
    image_count: u32,
    images: *const vk::ImageMemoryBarrier<'_>,
) {
    call(commands, "vkCmdPipelineBarrier", |state, real| {
        state.recordings.barrier_stages |= source | target;
        let on_any_queue = Stages::TOP_OF_PIPE
            | Stages::BOTTOM_OF_PIPE
            | Stages::TRANSFER
            | Stages::HOST
            | Stages::ALL_COMMANDS;
        if !on_any_queue.contains(source | target) {
            state.require_compute(commands, &format!("a barrier from {source:?} to {target:?}"));
        }
        let (globals, buffers) = (array(globals, global_count), array(buffers, buffer_count));
        let mut masks: Vec<_> = (globals.iter().map(|b| (b.src_access_mask, b.dst_access_mask)))
            .chain(buffers.iter().map(|b| (b.src_access_mask, b.dst_access_mask)))
            .collect();
        if masks.is_empty() {
            masks.push(Default::default());
        }
        let on_any_queue = (Mask::TRANSFER_READ | Mask::TRANSFER_WRITE)
            | (Mask::HOST_READ | Mask::HOST_WRITE)
            | (Mask::MEMORY_READ | Mask::MEMORY_WRITE);
        for (from, to) in masks {
            if !on_any_queue.contains(from | to) {
                state.require_compute(commands, &format!("a barrier from {from:?} to {to:?}"));
            }
            let barrier = Command::Barrier(Scope(source, from), Scope(target, to));
            state.recording(commands).commands.push(barrier);
        }
        let (mut buffers, mut images) = (buffers.to_vec(), array(images, image_count).to_vec());
        if state.profile.transfer_queue {
            let pool = state.recording(commands).pool;
            keep_to_one_family(state.recordings.families[&pool], &mut buffers, &mut images);
        }
        real.cmd_pipeline_barrier(commands, source, target, flags, globals, &buffers, &images);
    });
}

/// Hides transfers of ownership from the driver. An image changes its layout in the release alone.
fn keep_to_one_family(
    family: Family,
    buffers: &mut [vk::BufferMemoryBarrier<'_>],
    images: &mut [vk::ImageMemoryBarrier<'_>],
) {
    const IGNORED: u32 = vk::QUEUE_FAMILY_IGNORED;
    for barrier in buffers {
        *barrier = barrier.src_queue_family_index(IGNORED).dst_queue_family_index(IGNORED);
    }
    for barrier in images {
        let (from, to) = (barrier.src_queue_family_index, barrier.dst_queue_family_index);
        if from != to && to == family as u32 {
            barrier.old_layout = barrier.new_layout;
        }
        *barrier = barrier.src_queue_family_index(IGNORED).dst_queue_family_index(IGNORED);
    }
}

pub(super) unsafe extern "system" fn fill(
    commands: vk::CommandBuffer,
    buffer: vk::Buffer,
    offset: u64,
    size: u64,
    value: u32,
) {
    call(commands, "vkCmdFillBuffer", |state, real| {
        if state.profile.is_nvidia() && size >= 4096 {
            state.check_multiple("a long fill's offset", offset, 16);
        }
        state.transfer(commands, [(Access::TransferWrite, buffer, offset, size)]);
        real.cmd_fill_buffer(commands, buffer, offset, size, value);
    });
}

pub(super) unsafe extern "system" fn update(
    commands: vk::CommandBuffer,
    buffer: vk::Buffer,
    offset: u64,
    size: u64,
    data: *const c_void,
) {
    call(commands, "vkCmdUpdateBuffer", |state, real| {
        state.transfer(commands, [(Access::TransferWrite, buffer, offset, size)]);
        (real.fp_v1_0().cmd_update_buffer)(commands, buffer, offset, size, data);
    });
}

pub(super) unsafe extern "system" fn copy(
    commands: vk::CommandBuffer,
    source: vk::Buffer,
    target: vk::Buffer,
    count: u32,
    regions: *const vk::BufferCopy,
) {
    call(commands, "vkCmdCopyBuffer", |state, real| {
        let regions = array(regions, count);
        let ranges = regions.iter().flat_map(|region| {
            [
                (Access::TransferRead, source, region.src_offset, region.size),
                (Access::TransferWrite, target, region.dst_offset, region.size),
            ]
        });
        state.transfer(commands, ranges);
        real.cmd_copy_buffer(commands, source, target, regions);
    });
}

pub(super) unsafe extern "system" fn bind_pipeline(
    commands: vk::CommandBuffer,
    point: vk::PipelineBindPoint,
    pipeline: vk::Pipeline,
) {
    call(commands, "vkCmdBindPipeline", |state, real| {
        state.require_compute(commands, "a pipeline");
        if point == vk::PipelineBindPoint::COMPUTE {
            state.recording(commands).objects.insert(Object::of(pipeline));
        }
        real.cmd_bind_pipeline(commands, point, pipeline);
    });
}

pub(super) unsafe extern "system" fn bind_descriptor_sets(
    commands: vk::CommandBuffer,
    point: vk::PipelineBindPoint,
    layout: vk::PipelineLayout,
    first: u32,
    count: u32,
    sets: *const vk::DescriptorSet,
    offset_count: u32,
    offsets: *const u32,
) {
    call(commands, "vkCmdBindDescriptorSets", |state, real| {
        let (sets, offsets) = (array(sets, count), array(offsets, offset_count));
        if first == 0 {
            state.recording(commands).bound_set = sets[0];
        }
        real.cmd_bind_descriptor_sets(commands, point, layout, first, sets, offsets);
    });
}

pub(super) unsafe extern "system" fn push_constants(
    commands: vk::CommandBuffer,
    layout: vk::PipelineLayout,
    stages: vk::ShaderStageFlags,
    offset: u32,
    size: u32,
    values: *const c_void,
) {
    call(commands, "vkCmdPushConstants", |state, real| {
        let bytes = array(values.cast::<u8>(), size);
        if let Ok(constants) = vkbuf::bytemuck::try_pod_read_unaligned(bytes) {
            state.recording(commands).constants = constants;
        }
        real.cmd_push_constants(commands, layout, stages, offset, bytes);
    });
}

pub(super) unsafe extern "system" fn set_event(
    commands: vk::CommandBuffer,
    event: vk::Event,
    stages: Stages,
) {
    call(commands, "vkCmdSetEvent", |state, real| {
        state.require_compute(commands, "an event");
        state.recording(commands).objects.insert(Object::of(event));
        real.cmd_set_event(commands, event, stages);
    });
}

pub(super) unsafe extern "system" fn dispatch(commands: vk::CommandBuffer, x: u32, y: u32, z: u32) {
    call(commands, "vkCmdDispatch", |state, real| {
        state.require_compute(commands, "a dispatch");
        for (count, limit) in [x, y, z].into_iter().zip(state.limits.max_compute_work_group_count) {
            state.check_limit("a dispatch's group count", count.into(), limit);
        }
        let handle = state.recording(commands).bound_set;
        if let Some(set) = state.recordings.sets.get(&handle).cloned() {
            let mut spans = Vec::new();
            for (buffer, span) in set.bindings.into_values() {
                state.uses(commands, buffer, &span);
                spans.push(span);
            }
            let recording = state.recording(commands);
            recording.objects.extend([Object::of(handle), Object::of(set.pool)]);
            // What any other shader touches is unknown, and left to the Khronos layer.
            if let Ok(spans) = spans.try_into() {
                let scatter = Command::Scatter(spans, recording.constants);
                state.push(commands, scatter);
            }
        }
        real.cmd_dispatch(commands, x, y, z);
    });
}
