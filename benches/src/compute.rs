//! A compute pipeline in plain Vulkan, for a shader whose bindings are all storage buffers. Its
//! objects live until the process ends.

use anyhow::Result;
use ash::vk::{self, AccessFlags as Access, PipelineStageFlags as Stage};
use naga::back::spv;
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ValidationFlags, Validator};

const STORAGE: vk::DescriptorType = vk::DescriptorType::STORAGE_BUFFER;
/// The most sets that any user of a pipeline makes.
const MAX_SETS: u32 = 256;
/// The room for a shader's push constants, in bytes.
const CONSTANTS: u32 = 32;

pub(crate) struct Pipeline<const BINDINGS: usize> {
    device: ash::Device,
    set_layout: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
    pool: vk::DescriptorPool,
}

impl<const BINDINGS: usize> Pipeline<BINDINGS> {
    /// # Safety
    ///
    /// The device is never destroyed, and `code` is valid SPIR-V with a `main` and these bindings.
    pub(crate) unsafe fn new(device: &ash::Device, code: &[u32]) -> Result<Self> {
        let compute = vk::ShaderStageFlags::COMPUTE;
        let bindings = Vec::from_iter((0..BINDINGS as u32).map(|index| {
            let binding = vk::DescriptorSetLayoutBinding::default().binding(index);
            binding.descriptor_type(STORAGE).descriptor_count(1).stage_flags(compute)
        }));
        let constants =
            [vk::PushConstantRange { stage_flags: compute, offset: 0, size: CONSTANTS }];
        let sizes =
            [vk::DescriptorPoolSize { ty: STORAGE, descriptor_count: BINDINGS as u32 * MAX_SETS }];
        // SAFETY: the caller's contract, and the layout is the one that the shader declares.
        unsafe {
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            let set_layouts = [device.create_descriptor_set_layout(&info, None)?];
            let info = vk::PipelineLayoutCreateInfo::default().set_layouts(&set_layouts);
            let layout =
                device.create_pipeline_layout(&info.push_constant_ranges(&constants), None)?;
            let info = vk::ShaderModuleCreateInfo::default().code(code);
            let module = device.create_shader_module(&info, None)?;
            let stage = vk::PipelineShaderStageCreateInfo::default().stage(compute).name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage.module(module));
            let made =
                device.create_compute_pipelines(Default::default(), &[info.layout(layout)], None);
            let pipeline = made.map_err(|(_, result)| result)?[0];
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(MAX_SETS);
            let pool = device.create_descriptor_pool(&info.pool_sizes(&sizes), None)?;
            Ok(Self { device: device.clone(), set_layout: set_layouts[0], layout, pipeline, pool })
        }
    }

    /// # Safety
    ///
    /// The ranges are valid storage bindings.
    pub(crate) unsafe fn bind(
        &self,
        ranges: [vk::DescriptorBufferInfo; BINDINGS],
    ) -> Result<vk::DescriptorSet> {
        let layouts = [self.set_layout];
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(self.pool);
        // SAFETY: the caller's contract. The bindings are alike, so one write may run through them.
        unsafe {
            let set = self.device.allocate_descriptor_sets(&info.set_layouts(&layouts))?[0];
            let write = vk::WriteDescriptorSet::default().dst_set(set).descriptor_type(STORAGE);
            self.device.update_descriptor_sets(&[write.buffer_info(&ranges)], &[]);
            Ok(set)
        }
    }

    /// Makes the pipeline, `set` and any push constants current.
    ///
    /// # Safety
    ///
    /// `commands` is recording, `set` is from [`bind`](Self::bind), and the constants are the shader's.
    pub(crate) unsafe fn select(
        &self,
        commands: vk::CommandBuffer,
        set: vk::DescriptorSet,
        constants: &[u32],
    ) {
        let (device, point) = (&self.device, vk::PipelineBindPoint::COMPUTE);
        let (stage, constants) = (vk::ShaderStageFlags::COMPUTE, bytemuck::cast_slice(constants));
        // SAFETY: the caller's contract.
        unsafe {
            device.cmd_bind_pipeline(commands, point, self.pipeline);
            device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[set], &[]);
            if !constants.is_empty() {
                device.cmd_push_constants(commands, self.layout, stage, 0, constants);
            }
        }
    }
}

/// # Safety
///
/// `commands` is recording, and each access suits its stage.
pub(crate) unsafe fn barrier(
    device: &ash::Device,
    commands: vk::CommandBuffer,
    from: (Stage, Access),
    to: (Stage, Access),
) {
    let barriers = [vk::MemoryBarrier::default().src_access_mask(from.1).dst_access_mask(to.1)];
    let flags = vk::DependencyFlags::empty();
    // SAFETY: the caller's contract.
    unsafe { device.cmd_pipeline_barrier(commands, from.0, to.0, flags, &barriers, &[], &[]) };
}

/// Validates WGSL and gives its SPIR-V, which checks bounds as vkbuf's does.
pub(crate) fn compile(wgsl: &str) -> Result<Vec<u32>> {
    let module = naga::front::wgsl::parse_str(wgsl)?;
    let info =
        Validator::new(ValidationFlags::all(), Capabilities::IMMEDIATES).validate(&module)?;
    let options = spv::Options {
        lang_version: (1, 3),
        bounds_check_policies: BoundsCheckPolicies {
            buffer: BoundsCheckPolicy::Restrict,
            ..Default::default()
        },
        force_loop_bounding: false,
        fake_missing_bindings: true,
        ..Default::default()
    };
    Ok(spv::write_vec(&module, &info, &options, None)?)
}
