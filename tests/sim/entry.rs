//! The two look-up functions that hand out the stand-ins, and the physical device's answers.
//!
//! A command with no stand-in goes straight to the driver.

use std::ffi::{CStr, CString, c_char};

use ash::vk;

use super::state::{Shared, call, chained};
use super::{commands, driver, memory, objects, submits};

/// The functions that Vulkan 1.2 added, and the one of 1.3 that is simulated.
const PROMOTED: [&str; 14] = [
    "vkCmdBeginRenderPass2",
    "vkCmdDrawIndexedIndirectCount",
    "vkCmdDrawIndirectCount",
    "vkCmdEndRenderPass2",
    "vkCmdNextSubpass2",
    "vkCreateRenderPass2",
    "vkGetBufferDeviceAddress",
    "vkGetBufferOpaqueCaptureAddress",
    "vkGetDeviceMemoryOpaqueCaptureAddress",
    "vkGetSemaphoreCounterValue",
    "vkQueueSubmit2",
    "vkResetQueryPool",
    "vkSignalSemaphore",
    "vkWaitSemaphores",
];

/// Matches a command's name to its stand-in, whose signature must be the command's.
macro_rules! stand_ins {
    ($name:expr; $($signature:ident => $function:path,)*) => {
        $(if $name == stringify!($signature)["PFN_".len()..].as_bytes() {
            return std::mem::transmute::<vk::$signature, vk::PFN_vkVoidFunction>($function);
        })*
    };
}

pub(super) unsafe fn stand_in(name: *const c_char) -> vk::PFN_vkVoidFunction {
    let name = CStr::from_ptr(name).to_bytes();
    let name = name.strip_suffix(b"KHR").unwrap_or(name);
    stand_ins! { name;
        PFN_vkGetInstanceProcAddr => get_instance_proc_addr,
        PFN_vkGetDeviceProcAddr => get_device_proc_addr,
        PFN_vkGetPhysicalDeviceProperties => properties,
        PFN_vkGetPhysicalDeviceProperties2 => properties2,
        PFN_vkGetPhysicalDeviceMemoryProperties => memory_properties,
        PFN_vkGetPhysicalDeviceMemoryProperties2 => memory_properties2,
        PFN_vkEnumerateDeviceExtensionProperties => extensions,
        PFN_vkGetPhysicalDeviceQueueFamilyProperties => queue_families,

        PFN_vkAllocateMemory => memory::allocate,
        PFN_vkFreeMemory => memory::free,
        PFN_vkMapMemory => memory::map,
        PFN_vkUnmapMemory => memory::unmap,
        PFN_vkFlushMappedMemoryRanges => memory::flush,
        PFN_vkInvalidateMappedMemoryRanges => memory::invalidate,
        PFN_vkGetBufferMemoryRequirements => memory::requirements,
        PFN_vkBindBufferMemory => memory::bind,

        PFN_vkSetDebugUtilsObjectNameEXT => objects::set_name,
        PFN_vkCreateBuffer => objects::create_buffer,
        PFN_vkDestroyBuffer => objects::destroy_buffer,
        PFN_vkCreateSemaphore => objects::create_semaphore,
        PFN_vkDestroySemaphore => objects::destroy_semaphore,
        PFN_vkCreateFence => objects::create_fence,
        PFN_vkDestroyFence => objects::destroy_fence,
        PFN_vkCreateEvent => objects::create_event,
        PFN_vkDestroyEvent => objects::destroy_event,
        PFN_vkResetEvent => objects::reset_event,
        PFN_vkCreateCommandPool => objects::create_command_pool,
        PFN_vkDestroyCommandPool => objects::destroy_command_pool,
        PFN_vkResetCommandPool => objects::reset_command_pool,
        PFN_vkAllocateCommandBuffers => objects::allocate_command_buffers,
        PFN_vkCreateDescriptorPool => objects::create_descriptor_pool,
        PFN_vkDestroyDescriptorPool => objects::destroy_descriptor_pool,
        PFN_vkResetDescriptorPool => objects::reset_descriptor_pool,
        PFN_vkAllocateDescriptorSets => objects::allocate_descriptor_sets,
        PFN_vkUpdateDescriptorSets => objects::update_descriptor_sets,
        PFN_vkCreateDescriptorSetLayout => objects::create_descriptor_set_layout,
        PFN_vkDestroyDescriptorSetLayout => objects::destroy_descriptor_set_layout,
        PFN_vkCreatePipelineLayout => objects::create_pipeline_layout,
        PFN_vkDestroyPipelineLayout => objects::destroy_pipeline_layout,
        PFN_vkCreateShaderModule => objects::create_shader_module,
        PFN_vkDestroyShaderModule => objects::destroy_shader_module,
        PFN_vkCreateComputePipelines => objects::create_compute_pipelines,
        PFN_vkDestroyPipeline => objects::destroy_pipeline,

        PFN_vkBeginCommandBuffer => commands::begin,
        PFN_vkEndCommandBuffer => commands::end,
        PFN_vkCmdBeginDebugUtilsLabelEXT => commands::begin_label,
        PFN_vkCmdEndDebugUtilsLabelEXT => commands::end_label,
        PFN_vkCmdPipelineBarrier => commands::barrier,
        PFN_vkCmdFillBuffer => commands::fill,
        PFN_vkCmdUpdateBuffer => commands::update,
        PFN_vkCmdCopyBuffer => commands::copy,
        PFN_vkCmdBindPipeline => commands::bind_pipeline,
        PFN_vkCmdBindDescriptorSets => commands::bind_descriptor_sets,
        PFN_vkCmdPushConstants => commands::push_constants,
        PFN_vkCmdSetEvent => commands::set_event,
        PFN_vkCmdDispatch => commands::dispatch,

        PFN_vkGetDeviceQueue => submits::device_queue,
        PFN_vkQueueSubmit => submits::submit,
        PFN_vkQueueSubmit2 => submits::submit2,
        PFN_vkQueueWaitIdle => submits::wait_idle,
        PFN_vkDeviceWaitIdle => submits::device_wait_idle,
        PFN_vkGetSemaphoreCounterValue => submits::semaphore_value,
        PFN_vkSignalSemaphore => submits::signal_semaphore,
        PFN_vkWaitSemaphores => submits::wait_semaphores,
        PFN_vkGetEventStatus => submits::event_status,
        PFN_vkGetFenceStatus => submits::fence_status,
        PFN_vkWaitForFences => submits::wait_for_fences,
    }
    None
}

pub(super) unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    stand_in(name).or_else(|| driver::entry().get_instance_proc_addr(instance, name))
}

unsafe extern "system" fn get_device_proc_addr(
    device: vk::Device,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    let shared = Shared::of(device);
    let (profile, text) = (shared.lock().profile, CStr::from_ptr(name).to_str().unwrap());
    if profile.vulkan_1_1 && PROMOTED.contains(&text)
        || !profile.labels && text.contains("DebugUtils")
    {
        return None;
    }
    // The real device may have a promoted function under only one of its names.
    let core = text.strip_suffix("KHR").filter(|core| PROMOTED.contains(core));
    let real = |name| shared.driver.instance.get_device_proc_addr(device, name);
    stand_in(name).or_else(|| real(name)).or_else(|| real(CString::new(core?).unwrap().as_ptr()))
}

unsafe extern "system" fn properties(
    device: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceProperties,
) {
    call(device, "vkGetPhysicalDeviceProperties", |state, _| {
        *out = state.driver.instance.get_physical_device_properties(device);
        state.profile.disguise(&mut *out);
    });
}

unsafe extern "system" fn properties2(
    device: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceProperties2<'_>,
) {
    call(device, "vkGetPhysicalDeviceProperties2", |state, _| {
        state.driver.instance.get_physical_device_properties2(device, &mut *out);
        state.profile.disguise(&mut (*out).properties);
        let (next, most) = ((*out).p_next, state.profile.max_allocation());
        if let Some(more) = chained::<vk::PhysicalDeviceMaintenance3Properties<'_>>(next).as_mut() {
            more.max_memory_allocation_size = most;
        }
        if let Some(more) = chained::<vk::PhysicalDeviceVulkan11Properties<'_>>(next).as_mut() {
            more.max_memory_allocation_size = most;
        }
        if let Some(more) = chained::<vk::PhysicalDeviceMaintenance4Properties<'_>>(next).as_mut() {
            more.max_buffer_size = most;
        }
        if let Some(more) = chained::<vk::PhysicalDeviceDriverProperties<'_>>(next).as_mut() {
            more.driver_id = state.profile.driver;
        }
    });
}

unsafe extern "system" fn memory_properties(
    device: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceMemoryProperties,
) {
    call(device, "vkGetPhysicalDeviceMemoryProperties", |state, _| {
        *out = state.profile.memory_properties();
    });
}

unsafe extern "system" fn memory_properties2(
    device: vk::PhysicalDevice,
    out: *mut vk::PhysicalDeviceMemoryProperties2<'_>,
) {
    call(device, "vkGetPhysicalDeviceMemoryProperties2", |state, _| {
        (*out).memory_properties = state.profile.memory_properties();
        let wanted = chained::<vk::PhysicalDeviceMemoryBudgetPropertiesEXT<'_>>((*out).p_next);
        if let Some(wanted) = wanted.as_mut() {
            let budgets = state.profile.budgets.expect("the extension is offered");
            wanted.heap_budget[..budgets.len()].copy_from_slice(budgets);
            wanted.heap_usage[..budgets.len()].copy_from_slice(&state.memory.heap_usage);
        }
    });
}

unsafe extern "system" fn extensions(
    device: vk::PhysicalDevice,
    _layer: *const c_char,
    count: *mut u32,
    out: *mut vk::ExtensionProperties,
) -> vk::Result {
    call(device, "vkEnumerateDeviceExtensionProperties", |state, _| {
        let mut offered =
            vec![ash::khr::timeline_semaphore::NAME, ash::khr::driver_properties::NAME];
        offered.extend(state.profile.budgets.map(|_| ash::ext::memory_budget::NAME));
        *count = offered.len() as u32;
        for (index, name) in offered.into_iter().enumerate().filter(|_| !out.is_null()) {
            *out.add(index) = vk::ExtensionProperties::default().extension_name(name).unwrap();
        }
        vk::Result::SUCCESS
    })
}

unsafe extern "system" fn queue_families(
    device: vk::PhysicalDevice,
    count: *mut u32,
    out: *mut vk::QueueFamilyProperties,
) {
    call(device, "vkGetPhysicalDeviceQueueFamilyProperties", |state, _| {
        let mut families =
            state.driver.instance.get_physical_device_queue_family_properties(device);
        let transfer = families[0].queue_flags(vk::QueueFlags::TRANSFER).queue_count(1);
        if !state.profile.compute {
            families[0] = transfer;
        }
        if state.profile.transfer_queue {
            families = vec![families[0], transfer];
        }
        if !out.is_null() {
            families.truncate(*count as usize);
            out.copy_from(families.as_ptr(), families.len());
        }
        *count = families.len() as u32;
    });
}
