//! A graphics pipeline of opaque triangles.

use std::io::Cursor;

use ash::vk;

use super::pass::SAMPLES;
use super::{Pass, Result};

pub(crate) struct Pipeline {
    pub(crate) handle: vk::Pipeline,
    pub(crate) layout: vk::PipelineLayout,
}

impl Pipeline {
    /// Each vertex or instance, as `rate` says, is a position and a colour of three floats each.
    ///
    /// # Safety
    ///
    /// `spirv` is valid. Its entry points, `vertex` and `fragment`, take that input and use `sets`.
    pub(crate) unsafe fn new(
        device: &ash::Device,
        pass: &Pass,
        spirv: &[u8],
        rate: vk::VertexInputRate,
        sets: &[vk::DescriptorSetLayout],
    ) -> Result<Self> {
        let code = ash::util::read_spv(&mut Cursor::new(spirv))?;
        let module = vk::ShaderModuleCreateInfo::default().code(&code);
        let layout = vk::PipelineLayoutCreateInfo::default().set_layouts(sets);
        // SAFETY: the caller's contract.
        let (module, layout) = unsafe {
            (
                device.create_shader_module(&module, None)?,
                device.create_pipeline_layout(&layout, None)?,
            )
        };
        let stages = [
            (vk::ShaderStageFlags::VERTEX, c"vertex"),
            (vk::ShaderStageFlags::FRAGMENT, c"fragment"),
        ]
        .map(|(stage, name)| {
            vk::PipelineShaderStageCreateInfo::default().module(module).stage(stage).name(name)
        });
        let bindings = [vk::VertexInputBindingDescription::default().stride(24).input_rate(rate)];
        let attributes = [0, 1].map(|location| {
            vk::VertexInputAttributeDescription::default()
                .location(location)
                .format(vk::Format::R32G32B32_SFLOAT)
                .offset(12 * location)
        });
        let input = vk::PipelineVertexInputStateCreateInfo::default()
            .vertex_binding_descriptions(&bindings)
            .vertex_attribute_descriptions(&attributes);
        let assembly = vk::PipelineInputAssemblyStateCreateInfo::default()
            .topology(vk::PrimitiveTopology::TRIANGLE_LIST);
        let viewport =
            vk::PipelineViewportStateCreateInfo::default().viewport_count(1).scissor_count(1);
        let raster = vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0);
        let samples =
            vk::PipelineMultisampleStateCreateInfo::default().rasterization_samples(SAMPLES);
        let depth = vk::PipelineDepthStencilStateCreateInfo::default()
            .depth_test_enable(true)
            .depth_write_enable(true)
            .depth_compare_op(vk::CompareOp::LESS);
        let opaque = [vk::PipelineColorBlendAttachmentState::default()
            .color_write_mask(vk::ColorComponentFlags::RGBA)];
        let blend = vk::PipelineColorBlendStateCreateInfo::default().attachments(&opaque);
        let dynamic = vk::PipelineDynamicStateCreateInfo::default()
            .dynamic_states(&[vk::DynamicState::VIEWPORT, vk::DynamicState::SCISSOR]);
        let info = vk::GraphicsPipelineCreateInfo::default()
            .stages(&stages)
            .vertex_input_state(&input)
            .input_assembly_state(&assembly)
            .viewport_state(&viewport)
            .rasterization_state(&raster)
            .multisample_state(&samples)
            .depth_stencil_state(&depth)
            .color_blend_state(&blend)
            .dynamic_state(&dynamic)
            .layout(layout)
            .render_pass(pass.handle);
        // SAFETY: everything that the info points at is alive, and a pipeline outlives its module.
        unsafe {
            let made = device.create_graphics_pipelines(Default::default(), &[info], None);
            device.destroy_shader_module(module, None);
            Ok(Self { handle: made.map_err(|(_, result)| result)?[0], layout })
        }
    }

    /// # Safety
    ///
    /// The queue is idle.
    pub(crate) unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller's contract.
        unsafe {
            device.destroy_pipeline(self.handle, None);
            device.destroy_pipeline_layout(self.layout, None);
        }
    }
}
