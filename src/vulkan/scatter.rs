//! The pipeline of `shaders/scatter.wgsl`. It is created with the device, because it can take
//! 40 ms, which must not land in a frame.

use std::io::Cursor;

use ash::vk;

use super::{Gpu, Live, Region, failed};
use crate::error::Outcome;
use crate::plan::Scatter;

/// The table, the source and the destination.
const BINDINGS: usize = 3;
/// The shader's `Shape`.
type Shape = [u32; 5];
const NAME: &str = "vkbuf scatter";
const GROUP_SIZE: u32 = 64;
pub(super) const SETS_PER_POOL: usize = 4;

/// A pool and all its sets, which are never freed. Resetting and allocating them took a third of a frame's
/// submit on lavapipe.
pub(super) type Descriptors = (vk::DescriptorPool, [vk::DescriptorSet; SETS_PER_POOL]);

#[derive(Default)]
pub(super) struct ScatterPipeline {
    set_layout: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
    /// The most invocations that share one entry of the table.
    width: u32,
}

impl ScatterPipeline {
    /// The caller must [`destroy`](Self::destroy) it.
    pub(super) fn new(live: Live<'_>) -> Outcome<Self> {
        let mut pipeline = Self::default();
        // SAFETY: the device is alive, and nothing has used the objects.
        pipeline.create(live.gpu()).inspect_err(|_| unsafe { pipeline.destroy(live.gpu()) })?;
        Ok(pipeline)
    }

    fn create(&mut self, gpu: &Gpu) -> Outcome {
        // lavapipe runs invocations in turn, so idle ones are pure cost.
        self.width = if gpu.is_cpu() { 1 } else { 16 };
        let spirv = include_bytes!("../../shaders/scatter.spv");
        let code = ash::util::read_spv(&mut Cursor::new(spirv)).expect("the file is SPIR-V");
        let bindings: [_; BINDINGS] = std::array::from_fn(|binding| {
            vk::DescriptorSetLayoutBinding::default()
                .binding(binding as u32)
                .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                .descriptor_count(1)
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
        });
        let device = &gpu.device;
        // SAFETY: each object is made from ones made just before, within Vulkan's least limits.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            self.set_layout = device
                .create_descriptor_set_layout(&info, None)
                .map_err(failed("vkCreateDescriptorSetLayout"))?;
            let shape = [vk::PushConstantRange::default()
                .stage_flags(vk::ShaderStageFlags::COMPUTE)
                .size(size_of::<Shape>() as u32)];
            let info = vk::PipelineLayoutCreateInfo::default()
                .push_constant_ranges(&shape)
                .set_layouts(std::slice::from_ref(&self.set_layout));
            self.layout = device
                .create_pipeline_layout(&info, None)
                .map_err(failed("vkCreatePipelineLayout"))?;
            let info = vk::ShaderModuleCreateInfo::default().code(&code);
            let module =
                device.create_shader_module(&info, None).map_err(failed("vkCreateShaderModule"))?;
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout);
            let pipelines =
                device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            device.destroy_shader_module(module, None);
            self.pipeline =
                pipelines.map_err(|(_, result)| failed("vkCreateComputePipelines")(result))?[0];
        }
        gpu.name(self.set_layout, NAME);
        gpu.name(self.layout, NAME);
        gpu.name(self.pipeline, NAME);
        Ok(())
    }

    /// # Safety
    ///
    /// `commands` is recording, `set` is this pipeline's and idle, and the regions are alive.
    pub(super) unsafe fn dispatch(
        &self,
        live: Live<'_>,
        (commands, set): (vk::CommandBuffer, vk::DescriptorSet),
        bindings: [Region; BINDINGS],
        scatter: &Scatter,
    ) {
        let &Scatter { packed_from, words, in_vectors, .. } = scatter;
        let units = if in_vectors { words / 4 } else { words };
        let (entries, width) =
            (scatter.entries() as u32, units.next_power_of_two().min(self.width));
        let packed_words = packed_from.map_or(0, |_| words);
        let shape: Shape =
            [entries, width.ilog2(), packed_words, packed_from.unwrap_or(0), in_vectors.into()];
        let device = &live.gpu().device;
        let buffers = bindings.map(|region| {
            [vk::DescriptorBufferInfo::default()
                .buffer(region.handle)
                .offset(region.offset())
                .range(region.extent.len())]
        });
        // SAFETY: by the contract above. The planner keeps the ranges within maxStorageBufferRange
        // (VUID-VkWriteDescriptorSet-descriptorType-00333) and the groups within 65,535.
        unsafe {
            let writes: [_; BINDINGS] = std::array::from_fn(|binding| {
                vk::WriteDescriptorSet::default()
                    .dst_set(set)
                    .dst_binding(binding as u32)
                    .descriptor_type(vk::DescriptorType::STORAGE_BUFFER)
                    .buffer_info(&buffers[binding])
            });
            device.update_descriptor_sets(&writes, &[]);
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, self.pipeline);
            device.cmd_bind_descriptor_sets(
                commands,
                vk::PipelineBindPoint::COMPUTE,
                self.layout,
                0,
                &[set],
                &[],
            );
            let (stage, shape) = (vk::ShaderStageFlags::COMPUTE, bytemuck::bytes_of(&shape));
            device.cmd_push_constants(commands, self.layout, stage, 0, shape);
            device.cmd_dispatch(commands, (entries * width).div_ceil(GROUP_SIZE), 1, 1);
        }
    }

    /// The caller must destroy the pool.
    pub(super) fn create_descriptors(&self, live: Live<'_>) -> Outcome<Descriptors> {
        let (gpu, descriptor_count) = (live.gpu(), (SETS_PER_POOL * BINDINGS) as u32);
        let sizes =
            [vk::DescriptorPoolSize { ty: vk::DescriptorType::STORAGE_BUFFER, descriptor_count }];
        let info = vk::DescriptorPoolCreateInfo::default()
            .max_sets(SETS_PER_POOL as u32)
            .pool_sizes(&sizes);
        // SAFETY: the counts are not 0, and the new pool has room for the sets.
        unsafe {
            let pool = gpu
                .device
                .create_descriptor_pool(&info, None)
                .map_err(failed("vkCreateDescriptorPool"))?;
            let layouts = [self.set_layout; SETS_PER_POOL];
            let info = vk::DescriptorSetAllocateInfo::default()
                .descriptor_pool(pool)
                .set_layouts(&layouts);
            let sets = gpu.device.allocate_descriptor_sets(&info).map_err(|result| {
                gpu.device.destroy_descriptor_pool(pool, None);
                failed("vkAllocateDescriptorSets")(result)
            })?;
            Ok((gpu.name(pool, NAME), std::array::from_fn(|index| gpu.name(sets[index], NAME))))
        }
    }

    /// # Safety
    ///
    /// The device is alive, and the GPU has finished with the pipeline.
    pub(super) unsafe fn destroy(&self, gpu: &Gpu) {
        // SAFETY: by the contract above. Null handles are allowed.
        unsafe {
            gpu.device.destroy_pipeline(self.pipeline, None);
            gpu.device.destroy_pipeline_layout(self.layout, None);
            gpu.device.destroy_descriptor_set_layout(self.set_layout, None);
        }
    }
}
