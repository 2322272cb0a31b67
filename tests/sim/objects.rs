//! Stand-ins that create, reset and destroy objects, so that leaks and early frees show.

use ash::vk;

use super::commands::{Recording, Set};
use super::state::{Object, Shared, State, array, call, try_call};
use super::{Check, Family};

type Callbacks<'a> = *const vk::AllocationCallbacks<'a>;

/// Defines the stand-in for a `vkCreate` command.
macro_rules! create {
    ($function:ident, $name:literal, $info:ident, $handle:ident) => {
        pub(super) unsafe extern "system" fn $function(
            device: vk::Device,
            info: *const vk::$info<'_>,
            _: Callbacks<'_>,
            out: *mut vk::$handle,
        ) -> vk::Result {
            try_call(device, $name, |state, real| {
                *out = real.$function(&*info, None)?;
                state.objects.insert(Object::of(*out));
                Ok(())
            })
        }
    };
}

/// Defines the stand-in for a `vkDestroy` command. `$forget` drops what is known of the object.
macro_rules! destroy {
    ($function:ident, $name:literal, $handle:ident $(, $forget:expr)?) => {
        pub(super) unsafe extern "system" fn $function(
            device: vk::Device,
            handle: vk::$handle,
            _: Callbacks<'_>,
        ) {
            call(device, $name, |state, real| {
                state.require_idle(Object::of(handle), $name);
                state.objects.remove(&Object::of(handle));
                state.names.remove(&Object::of(handle));
                state.queue.order.forget(Object::of(handle));
                $($forget(state, handle);)?
                real.$function(handle, None);
            });
        }
    };
}

create! { create_semaphore, "vkCreateSemaphore", SemaphoreCreateInfo, Semaphore }
create! { create_fence, "vkCreateFence", FenceCreateInfo, Fence }
create! { create_event, "vkCreateEvent", EventCreateInfo, Event }
create! { create_pipeline_layout, "vkCreatePipelineLayout", PipelineLayoutCreateInfo, PipelineLayout }
create! { create_shader_module, "vkCreateShaderModule", ShaderModuleCreateInfo, ShaderModule }
create! { create_descriptor_pool, "vkCreateDescriptorPool", DescriptorPoolCreateInfo, DescriptorPool }
create! {
    create_descriptor_set_layout, "vkCreateDescriptorSetLayout",
    DescriptorSetLayoutCreateInfo, DescriptorSetLayout
}

destroy! { destroy_buffer, "vkDestroyBuffer", Buffer, forget_buffer }
destroy! { destroy_semaphore, "vkDestroySemaphore", Semaphore }
destroy! { destroy_fence, "vkDestroyFence", Fence }
destroy! { destroy_event, "vkDestroyEvent", Event }
destroy! { destroy_command_pool, "vkDestroyCommandPool", CommandPool, forget_recordings }
destroy! { destroy_pipeline_layout, "vkDestroyPipelineLayout", PipelineLayout }
destroy! { destroy_shader_module, "vkDestroyShaderModule", ShaderModule }
destroy! { destroy_descriptor_pool, "vkDestroyDescriptorPool", DescriptorPool, forget_sets }
destroy! { destroy_descriptor_set_layout, "vkDestroyDescriptorSetLayout", DescriptorSetLayout }
destroy! { destroy_pipeline, "vkDestroyPipeline", Pipeline }

/// The driver has no transfer family, so to it every buffer is `EXCLUSIVE`.
pub(super) unsafe extern "system" fn create_buffer(
    device: vk::Device,
    info: *const vk::BufferCreateInfo<'_>,
    _: Callbacks<'_>,
    out: *mut vk::Buffer,
) -> vk::Result {
    try_call(device, "vkCreateBuffer", |state, real| {
        let (mut info, two_families) = (*info, state.profile.transfer_queue);
        let exclusive = info.sharing_mode == vk::SharingMode::EXCLUSIVE;
        if two_families && !exclusive {
            let families = array(info.p_queue_family_indices, info.queue_family_index_count);
            if families != [0, 1] && families != [1, 0] {
                state.report(Check::Family, format!("a buffer is CONCURRENT on {families:?}"));
            }
            info = info.sharing_mode(vk::SharingMode::EXCLUSIVE);
        }
        *out = real.create_buffer(&info, None)?;
        state.objects.insert(Object::of(*out));
        if two_families && exclusive {
            state.exclusive.insert(Object::of(*out), None);
        }
        state.check_limit("a buffer's size", info.size, state.profile.max_allocation());
        state.memory.add_buffer(*out, info.size);
        Ok(())
    })
}

pub(super) unsafe extern "system" fn create_command_pool(
    device: vk::Device,
    info: *const vk::CommandPoolCreateInfo<'_>,
    _: Callbacks<'_>,
    out: *mut vk::CommandPool,
) -> vk::Result {
    try_call(device, "vkCreateCommandPool", |state, real| {
        let (family, info) = match (*info).queue_family_index {
            1 if state.profile.transfer_queue => (Family::Transfer, (*info).queue_family_index(0)),
            _ => (Family::Main, *info),
        };
        *out = real.create_command_pool(&info, None)?;
        state.objects.insert(Object::of(*out));
        state.recordings.families.insert(*out, family);
        Ok(())
    })
}

pub(super) unsafe extern "system" fn set_name(
    device: vk::Device,
    info: *const vk::DebugUtilsObjectNameInfoEXT<'_>,
) -> vk::Result {
    call(device, "vkSetDebugUtilsObjectNameEXT", |state, _| {
        let name = (*info).object_name_as_c_str().unwrap().to_string_lossy().into_owned();
        state.names.insert(Object((*info).object_type, (*info).object_handle), name);
        vk::Result::SUCCESS
    })
}

fn forget_buffer(state: &mut State, buffer: vk::Buffer) {
    state.exclusive.remove(&Object::of(buffer));
    state.memory.remove_buffer(buffer);
}

fn forget_recordings(state: &mut State, pool: vk::CommandPool) {
    state.recordings.families.remove(&pool);
    for buffer in state.recordings.pools.remove(&pool).unwrap_or_default() {
        state.recordings.buffers.remove(&buffer);
    }
}

fn forget_sets(state: &mut State, pool: vk::DescriptorPool) {
    state.recordings.sets.retain(|_, set| set.pool != pool);
}

pub(super) unsafe extern "system" fn create_compute_pipelines(
    device: vk::Device,
    cache: vk::PipelineCache,
    count: u32,
    infos: *const vk::ComputePipelineCreateInfo<'_>,
    _: Callbacks<'_>,
    out: *mut vk::Pipeline,
) -> vk::Result {
    out.write_bytes(0, count as usize);
    try_call(device, "vkCreateComputePipelines", |state, real| {
        let pipelines = real.create_compute_pipelines(cache, array(infos, count), None);
        for (index, pipeline) in pipelines.map_err(|(_, error)| error)?.into_iter().enumerate() {
            state.objects.insert(Object::of(pipeline));
            *out.add(index) = pipeline;
        }
        Ok(())
    })
}

pub(super) unsafe extern "system" fn allocate_command_buffers(
    device: vk::Device,
    info: *const vk::CommandBufferAllocateInfo<'_>,
    out: *mut vk::CommandBuffer,
) -> vk::Result {
    try_call(device, "vkAllocateCommandBuffers", |state, real| {
        let pool = (*info).command_pool;
        for (index, buffer) in real.allocate_command_buffers(&*info)?.into_iter().enumerate() {
            Shared::of(device).adopt(buffer);
            state.recordings.pools.entry(pool).or_default().push(buffer);
            state.recordings.buffers.insert(buffer, Recording::new(pool));
            *out.add(index) = buffer;
        }
        Ok(())
    })
}

pub(super) unsafe extern "system" fn reset_event(
    device: vk::Device,
    event: vk::Event,
) -> vk::Result {
    try_call(device, "vkResetEvent", |state, real| {
        state.require_idle(Object::of(event), "vkResetEvent");
        real.reset_event(event)
    })
}

pub(super) unsafe extern "system" fn reset_command_pool(
    device: vk::Device,
    pool: vk::CommandPool,
    flags: vk::CommandPoolResetFlags,
) -> vk::Result {
    try_call(device, "vkResetCommandPool", |state, real| {
        state.require_idle(Object::of(pool), "vkResetCommandPool");
        for &buffer in state.recordings.pools.get(&pool).into_iter().flatten() {
            state.recordings.buffers.insert(buffer, Recording::new(pool));
        }
        real.reset_command_pool(pool, flags)
    })
}

pub(super) unsafe extern "system" fn allocate_descriptor_sets(
    device: vk::Device,
    info: *const vk::DescriptorSetAllocateInfo<'_>,
    out: *mut vk::DescriptorSet,
) -> vk::Result {
    try_call(device, "vkAllocateDescriptorSets", |state, real| {
        for (index, set) in real.allocate_descriptor_sets(&*info)?.into_iter().enumerate() {
            state.recordings.sets.insert(set, Set::new((*info).descriptor_pool));
            *out.add(index) = set;
        }
        Ok(())
    })
}

pub(super) unsafe extern "system" fn reset_descriptor_pool(
    device: vk::Device,
    pool: vk::DescriptorPool,
    flags: vk::DescriptorPoolResetFlags,
) -> vk::Result {
    call(device, "vkResetDescriptorPool", |state, real| {
        state.require_idle(Object::of(pool), "vkResetDescriptorPool");
        forget_sets(state, pool);
        (real.fp_v1_0().reset_descriptor_pool)(device, pool, flags)
    })
}

pub(super) unsafe extern "system" fn update_descriptor_sets(
    device: vk::Device,
    write_count: u32,
    writes: *const vk::WriteDescriptorSet<'_>,
    copy_count: u32,
    copies: *const vk::CopyDescriptorSet<'_>,
) {
    call(device, "vkUpdateDescriptorSets", |state, real| {
        let writes = array(writes, write_count);
        for write in writes {
            state.require_idle(Object::of(write.dst_set), "vkUpdateDescriptorSets");
            if write.descriptor_type != vk::DescriptorType::STORAGE_BUFFER {
                continue;
            }
            // Descriptors beyond the first roll over into the following bindings.
            let infos = array(write.p_buffer_info, write.descriptor_count);
            for (binding, info) in (write.dst_binding..).zip(infos) {
                let limits = state.limits;
                let span = state.memory.span(info.buffer, info.offset, info.range);
                let size = span.end - span.start;
                state.check_limit("a storage range", size, limits.max_storage_buffer_range);
                let unit = limits.min_storage_buffer_offset_alignment;
                state.check_multiple("a storage offset", info.offset, unit);
                match state.recordings.sets.get_mut(&write.dst_set) {
                    Some(set) => drop(set.bindings.insert(binding, (info.buffer, span))),
                    None => state.report(Check::InUse, "a freed set was updated".into()),
                }
            }
        }
        real.update_descriptor_sets(writes, array(copies, copy_count));
    });
}
