//! A compute pipeline in plain Vulkan, with its storage buffers bound.

use std::io::Cursor;

use ash::prelude::VkResult;
use ash::vk;

/// The workgroup size of every shader that it runs.
pub(crate) const GROUP_SIZE: u32 = 64;

pub(crate) struct Compute {
    device: ash::Device,
    set_layout: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
    pool: vk::DescriptorPool,
    set: vk::DescriptorSet,
}

impl Compute {
    /// # Safety
    ///
    /// `buffers` are storage buffers of `device`, one for each binding of the valid shader `spirv`. Drop the result after the work that uses it has
    /// finished, and before the device is destroyed.
    pub(crate) unsafe fn new(
        device: &ash::Device,
        spirv: &[u8],
        buffers: &[vk::DescriptorBufferInfo],
    ) -> VkResult<Self> {
        const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;
        let count = buffers.len() as u32;
        let code = ash::util::read_spv(&mut Cursor::new(spirv)).expect("the bytes are SPIR-V");
        // SAFETY: each object is made from the caller's, or from ones made just before.
        unsafe {
            let bindings = Vec::from_iter((0..count).map(|binding| {
                vk::DescriptorSetLayoutBinding::default()
                    .binding(binding)
                    .descriptor_type(STORAGE)
                    .descriptor_count(1)
                    .stage_flags(vk::ShaderStageFlags::COMPUTE)
            }));
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
            let layout = device.create_pipeline_layout(&info, None)?;

            let info = vk::ShaderModuleCreateInfo::default().code(&code);
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(device.create_shader_module(&info, None)?)
                .name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(layout);
            let made = device.create_compute_pipelines(Default::default(), &[info], None);
            device.destroy_shader_module(stage.module, None);
            let pipeline = made.map_err(|(_, result)| result)?[0];

            let sizes = [vk::DescriptorPoolSize { ty: STORAGE, descriptor_count: count }];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            let pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(pool)
                .set_layouts(&set_layouts);
            let set = device.allocate_descriptor_sets(&info)?[0];
            let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(STORAGE);
            device.update_descriptor_sets(&[write.buffer_info(buffers)], &[]);
            let [set_layout] = set_layouts;
            Ok(Self { device: device.clone(), set_layout, layout, pipeline, pool, set })
        }
    }

    /// Runs the shader `invocations` times, rounded up to whole workgroups.
    ///
    /// # Safety
    ///
    /// `commands` is recording, for a queue with compute.
    pub(crate) unsafe fn dispatch(&self, commands: vk::CommandBuffer, invocations: u32) {
        let (device, compute) = (&self.device, vk::PipelineBindPoint::COMPUTE);
        // SAFETY: the caller's contract.
        unsafe {
            device.cmd_bind_pipeline(commands, compute, self.pipeline);
            device.cmd_bind_descriptor_sets(commands, compute, self.layout, 0, &[self.set], &[]);
            device.cmd_dispatch(commands, invocations.div_ceil(GROUP_SIZE), 1, 1);
        }
    }
}

impl Drop for Compute {
    fn drop(&mut self) {
        // SAFETY: the contract of `new`.
        unsafe {
            self.device.destroy_descriptor_pool(self.pool, None);
            self.device.destroy_pipeline(self.pipeline, None);
            self.device.destroy_pipeline_layout(self.layout, None);
            self.device.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}
