//! ash's types under the names that `vulkan_core.h` gives them. cbindgen does not read this file,
//! so it writes these names into the header as they are.

use vkbuf::ash::vk;
pub(crate) use vkbuf::ash::vk::{
    AccessFlags2 as VkAccessFlags2, Bool32 as VkBool32, Buffer as VkBuffer,
    BufferUsageFlags as VkBufferUsageFlags, CommandBuffer as VkCommandBuffer, Device as VkDevice,
    DeviceAddress as VkDeviceAddress, DeviceSize as VkDeviceSize, Fence as VkFence,
    Flags64 as VkFlags64, Instance as VkInstance, PhysicalDevice as VkPhysicalDevice,
    PhysicalDeviceType as VkPhysicalDeviceType, PipelineStageFlags2 as VkPipelineStageFlags2,
    Queue as VkQueue, Result as VkResult, Semaphore as VkSemaphore,
};

#[allow(non_camel_case_types, reason = "it is Vulkan's name")]
pub(crate) type PFN_vkGetInstanceProcAddr = Option<vk::PFN_vkGetInstanceProcAddr>;
pub(crate) type VkSubmitInfo = vk::SubmitInfo<'static>;
pub(crate) type VkSubmitInfo2 = vk::SubmitInfo2<'static>;
