//! The texture, and the descriptor set through which the shader sees it and the camera.

use ash::vk::{self, AccessFlags as Access, ImageLayout as Layout, PipelineStageFlags as Stage};
use vkbuf::RawBuffer;

use crate::common::image::{self, Image};
use crate::common::{Engine, Pipeline, Result};
use crate::world::{Camera, TEXTURE_SIDE};

const EXTENT: vk::Extent2D =
    vk::Extent2D { width: TEXTURE_SIDE as u32, height: TEXTURE_SIDE as u32 };
const SAMPLED: Layout = Layout::SHADER_READ_ONLY_OPTIMAL;

/// The type of each binding, in the shader's order.
const TYPES: [vk::DescriptorType; 3] = [
    vk::DescriptorType::UNIFORM_BUFFER_DYNAMIC,
    vk::DescriptorType::SAMPLED_IMAGE,
    vk::DescriptorType::SAMPLER,
];

/// It is dropped once the GPU has finished with it: by `drop_later`, or when the queue is idle.
pub(crate) struct Bindings {
    device: ash::Device,
    pub(crate) layout: vk::DescriptorSetLayout,
    pool: vk::DescriptorPool,
    set: vk::DescriptorSet,
    texture: Image,
    sampler: vk::Sampler,
}

impl Bindings {
    /// `cameras` is the uniform buffer that every camera will lie in.
    pub(crate) fn new(engine: &Engine, cameras: vk::Buffer) -> Result<Self> {
        let device = &engine.device;
        let bindings = [0, 1, 2].map(|binding| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding)
                .descriptor_type(TYPES[binding as usize])
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::VERTEX | vk::ShaderStageFlags::FRAGMENT)
        });
        let sizes = TYPES.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 1 });
        let usage = vk::ImageUsageFlags::SAMPLED | vk::ImageUsageFlags::TRANSFER_DST;
        // SAFETY: every device can filter this format, and each object is made from ones made just before.
        unsafe {
            let texture = Image::new(
                engine,
                vk::Format::R8G8_UNORM,
                EXTENT,
                vk::SampleCountFlags::TYPE_1,
                usage,
            )?;
            let info = vk::SamplerCreateInfo::default()
                .mag_filter(vk::Filter::LINEAR)
                .min_filter(vk::Filter::LINEAR);
            let sampler = device.create_sampler(&info, None)?;
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let layouts = [device.create_descriptor_set_layout(&info, None)?];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(pool)
                .set_layouts(&layouts);
            let set = device.allocate_descriptor_sets(&info)?[0];

            let camera = [vk::DescriptorBufferInfo {
                buffer: cameras,
                offset: 0,
                range: size_of::<Camera>() as u64,
            }];
            let image = [vk::DescriptorImageInfo {
                sampler,
                image_view: texture.view,
                image_layout: SAMPLED,
            }];
            let write = |binding| {
                let write = vk::WriteDescriptorSet::default().dst_set(set).dst_binding(binding);
                write.descriptor_type(TYPES[binding as usize])
            };
            let writes = [
                write(0).buffer_info(&camera),
                write(1).image_info(&image),
                write(2).image_info(&image),
            ];
            device.update_descriptor_sets(&writes, &[]);
            Ok(Self { device: device.clone(), layout: layouts[0], pool, set, texture, sampler })
        }
    }

    /// Records a copy that replaces the whole texture, once the frame before has finished sampling it.
    /// Both barriers are for the image: an arena's bytes need none.
    ///
    /// # Safety
    ///
    /// `commands` is recording, outside a render pass, and `texels` is a whole texture in the arena.
    pub(crate) unsafe fn upload_texture(&self, commands: vk::CommandBuffer, texels: RawBuffer) {
        let (device, texture, layout) =
            (&self.device, self.texture.handle, Layout::TRANSFER_DST_OPTIMAL);
        let discarded = (Stage::FRAGMENT_SHADER, Access::NONE, Layout::UNDEFINED);
        let copied = (Stage::TRANSFER, Access::TRANSFER_WRITE, layout);
        let sampled = (Stage::FRAGMENT_SHADER, Access::SHADER_READ, SAMPLED);
        let regions = [image::region(texels, EXTENT)];
        // SAFETY: the caller's contract.
        unsafe {
            barrier(device, commands, texture, discarded, copied);
            device.cmd_copy_buffer_to_image(commands, texels.handle, texture, layout, &regions);
            barrier(device, commands, texture, copied, sampled);
        }
    }

    /// Binds the set, with this frame's camera as a dynamic offset.
    ///
    /// # Safety
    ///
    /// `commands` is recording, and `camera` lies in the buffer that [`new`](Self::new) was given.
    pub(crate) unsafe fn bind(
        &self,
        commands: vk::CommandBuffer,
        pipeline: &Pipeline,
        camera: RawBuffer,
    ) {
        let (point, offsets) = (vk::PipelineBindPoint::GRAPHICS, [camera.offset as u32]);
        // SAFETY: the caller's contract.
        unsafe {
            self.device.cmd_bind_descriptor_sets(
                commands,
                point,
                pipeline.layout,
                0,
                &[self.set],
                &offsets,
            )
        };
    }
}

impl Drop for Bindings {
    fn drop(&mut self) {
        let device = &self.device;
        // SAFETY: the GPU has finished with them.
        unsafe {
            device.destroy_descriptor_pool(self.pool, None);
            device.destroy_descriptor_set_layout(self.layout, None);
            device.destroy_sampler(self.sampler, None);
            self.texture.destroy(device);
        }
    }
}

/// How some commands use an image.
type Use = (Stage, Access, Layout);

/// Records the barrier between two uses of a colour image.
///
/// # Safety
///
/// `commands` is recording, outside a render pass, and the uses are true.
unsafe fn barrier(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    image: vk::Image,
    (earlier, earlier_access, old_layout): Use,
    (later, later_access, new_layout): Use,
) {
    let images = [vk::ImageMemoryBarrier::default()
        .image(image)
        .subresource_range(image::whole(vk::ImageAspectFlags::COLOR))
        .src_access_mask(earlier_access)
        .dst_access_mask(later_access)
        .old_layout(old_layout)
        .new_layout(new_layout)];
    let flags = vk::DependencyFlags::empty();
    // SAFETY: the caller's contract.
    unsafe { device.cmd_pipeline_barrier(commands, earlier, later, flags, &[], &[], &images) };
}
