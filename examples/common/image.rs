//! Images, which vkbuf leaves to the engine.

use ash::vk;
use vkbuf::RawBuffer;

use super::{Engine, Result};

/// A two-dimensional image with one level, in memory of its own.
pub(crate) struct Image {
    pub(crate) handle: vk::Image,
    pub(crate) view: vk::ImageView,
    memory: vk::DeviceMemory,
}

impl Image {
    /// # Safety
    ///
    /// The device supports such an image.
    pub(crate) unsafe fn new(
        engine: &Engine,
        format: vk::Format,
        extent: vk::Extent2D,
        samples: vk::SampleCountFlags,
        usage: vk::ImageUsageFlags,
    ) -> Result<Self> {
        let Engine { instance, physical_device, device, .. } = engine;
        let info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(format)
            .extent(extent.into())
            .mip_levels(1)
            .array_layers(1)
            .samples(samples)
            .usage(usage);
        let is_depth = usage.contains(vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT);
        let aspect =
            if is_depth { vk::ImageAspectFlags::DEPTH } else { vk::ImageAspectFlags::COLOR };
        // SAFETY: the caller's contract, and the memory meets the image's needs.
        unsafe {
            let handle = device.create_image(&info, None)?;
            let needs = device.get_image_memory_requirements(handle);
            let types = instance.get_physical_device_memory_properties(*physical_device);
            let index = (0..types.memory_type_count).find(|&index| {
                let flags = types.memory_types[index as usize].property_flags;
                needs.memory_type_bits & (1 << index) != 0
                    && flags.contains(vk::MemoryPropertyFlags::DEVICE_LOCAL)
            });
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(index.ok_or("no device memory suits an image")?);
            let memory = device.allocate_memory(&info, None)?;
            device.bind_image_memory(handle, memory, 0)?;
            Ok(Self { handle, view: create_view(device, handle, format, aspect)?, memory })
        }
    }

    /// # Safety
    ///
    /// The GPU has finished with it, and it is not used again.
    pub(crate) unsafe fn destroy(&self, device: &ash::Device) {
        // SAFETY: the caller's contract.
        unsafe {
            device.destroy_image_view(self.view, None);
            device.destroy_image(self.handle, None);
            device.free_memory(self.memory, None);
        }
    }
}

/// # Safety
///
/// The image has that format and aspect.
pub(crate) unsafe fn create_view(
    device: &ash::Device,
    image: vk::Image,
    format: vk::Format,
    aspect: vk::ImageAspectFlags,
) -> Result<vk::ImageView> {
    let info = vk::ImageViewCreateInfo::default()
        .image(image)
        .view_type(vk::ImageViewType::TYPE_2D)
        .format(format)
        .subresource_range(whole(aspect));
    // SAFETY: the caller's contract.
    Ok(unsafe { device.create_image_view(&info, None) }?)
}

/// The region of a copy between all of a colour image and `bytes`, which start part-way into their
/// `VkBuffer`.
pub(crate) fn region(bytes: RawBuffer, extent: vk::Extent2D) -> vk::BufferImageCopy {
    let colour = vk::ImageSubresourceLayers::default()
        .aspect_mask(vk::ImageAspectFlags::COLOR)
        .layer_count(1);
    vk::BufferImageCopy::default()
        .buffer_offset(bytes.offset)
        .image_subresource(colour)
        .image_extent(extent.into())
}

pub(crate) fn whole(aspect: vk::ImageAspectFlags) -> vk::ImageSubresourceRange {
    vk::ImageSubresourceRange::default().aspect_mask(aspect).level_count(1).layer_count(1)
}
