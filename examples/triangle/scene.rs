//! What is drawn: one vertex buffer that changes every frame, and the pipeline that reads it.

use std::f32::consts::TAU;
use std::io::Cursor;

use ash::vk;
use vkbuf::{BufferDescriptor, BufferUsages, SharedBuffer};

use crate::Result;
use crate::engine::Engine;

/// x and y, then red, green and blue.
type Vertex = [f32; 5];

pub(crate) struct Scene {
    /// One buffer serves all frames in flight: a write never lands under an earlier submit.
    vertices: SharedBuffer,
    pass: vk::RenderPass,
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
}

/// An image to draw into.
pub(crate) struct Target {
    view: vk::ImageView,
    framebuffer: vk::Framebuffer,
    extent: vk::Extent2D,
}

impl Scene {
    /// Drawing leaves a target in `final_layout`.
    pub(crate) fn new(
        engine: &Engine,
        format: vk::Format,
        final_layout: vk::ImageLayout,
    ) -> Result<Self> {
        let vertices = engine.buffers.create_buffer(&BufferDescriptor {
            label: Some("vertices"),
            size: size_of::<[Vertex; 3]>() as u64,
            usage: BufferUsages::VERTEX | BufferUsages::COPY_DST,
            mapped_at_creation: false,
        })?;
        let pass = create_pass(&engine.device, format, final_layout)?;
        // SAFETY: an empty layout is valid.
        let layout = unsafe { engine.device.create_pipeline_layout(&Default::default(), None) }?;
        let pipeline = create_pipeline(&engine.device, pass, layout)?;
        Ok(Self { vertices: vertices.share()?, pass, layout, pipeline })
    }

    /// All that a frame asks of vkbuf. Call it before the frame's submit.
    pub(crate) fn update(&self, engine: &Engine, angle: f32) -> Result {
        let vertices: [Vertex; 3] = [0, 1, 2].map(|corner| {
            let (x, y) = (angle + corner as f32 * TAU / 3.0).sin_cos();
            let mut vertex = [x * 0.9, y * 0.9, 0.0, 0.0, 0.0];
            vertex[2 + corner] = 1.0;
            vertex
        });
        let queue = engine.buffers.queue();
        queue.write_buffer(self.vertices.buffer(), 0, &vertices)?;
        queue.flush()?;
        Ok(())
    }

    /// # Safety
    ///
    /// `commands` is recording, outside a render pass.
    pub(crate) unsafe fn draw(
        &self,
        device: &ash::Device,
        commands: vk::CommandBuffer,
        target: &Target,
    ) {
        let clear =
            [vk::ClearValue { color: vk::ClearColorValue { float32: [0.0, 0.0, 0.0, 1.0] } }];
        let begin = vk::RenderPassBeginInfo::default()
            .render_pass(self.pass)
            .framebuffer(target.framebuffer)
            .render_area(target.extent.into())
            .clear_values(&clear);
        let viewport = vk::Viewport::default()
            .width(target.extent.width as f32)
            .height(target.extent.height as f32);
        let vertices = self.vertices.raw();
        // SAFETY: the caller's contract. The guard keeps the vertex buffer alive.
        unsafe {
            device.cmd_begin_render_pass(commands, &begin, vk::SubpassContents::INLINE);
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::GRAPHICS, self.pipeline);
            device.cmd_set_viewport(commands, 0, &[viewport]);
            device.cmd_set_scissor(commands, 0, &[begin.render_area]);
            device.cmd_bind_vertex_buffers(commands, 0, &[vertices.handle], &[vertices.offset]);
            device.cmd_draw(commands, 3, 1, 0, 0);
            device.cmd_end_render_pass(commands);
        }
    }

    /// # Safety
    ///
    /// `image` is a colour attachment of this extent, in the scene's `format`.
    pub(crate) unsafe fn target(
        &self,
        device: &ash::Device,
        image: vk::Image,
        format: vk::Format,
        extent: vk::Extent2D,
    ) -> Result<Target> {
        let all = vk::ImageSubresourceRange::default()
            .aspect_mask(vk::ImageAspectFlags::COLOR)
            .level_count(1)
            .layer_count(1);
        let info = vk::ImageViewCreateInfo::default()
            .image(image)
            .view_type(vk::ImageViewType::TYPE_2D)
            .format(format)
            .subresource_range(all);
        // SAFETY: the caller's contract.
        unsafe {
            let views = [device.create_image_view(&info, None)?];
            let info = vk::FramebufferCreateInfo::default()
                .render_pass(self.pass)
                .attachments(&views)
                .width(extent.width)
                .height(extent.height)
                .layers(1);
            Ok(Target {
                view: views[0],
                framebuffer: device.create_framebuffer(&info, None)?,
                extent,
            })
        }
    }

    /// # Safety
    ///
    /// The queue is idle.
    pub(crate) unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller's contract.
        unsafe {
            device.destroy_pipeline(self.pipeline, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_render_pass(self.pass, None);
        }
    }
}

impl Target {
    /// # Safety
    ///
    /// The queue is idle.
    pub(crate) unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller's contract.
        unsafe {
            device.destroy_framebuffer(self.framebuffer, None);
            device.destroy_image_view(self.view, None);
        }
    }
}

fn create_pass(
    device: &ash::Device,
    format: vk::Format,
    final_layout: vk::ImageLayout,
) -> Result<vk::RenderPass> {
    let attachments = [vk::AttachmentDescription::default()
        .format(format)
        .samples(vk::SampleCountFlags::TYPE_1)
        .load_op(vk::AttachmentLoadOp::CLEAR)
        .stencil_load_op(vk::AttachmentLoadOp::DONT_CARE)
        .final_layout(final_layout)];
    let colour =
        [vk::AttachmentReference::default().layout(vk::ImageLayout::COLOR_ATTACHMENT_OPTIMAL)];
    let subpasses = [vk::SubpassDescription::default().color_attachments(&colour)];
    let (output, write) =
        (vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT, vk::AccessFlags::COLOR_ATTACHMENT_WRITE);
    let from_output = vk::SubpassDependency::default().src_stage_mask(output);
    // The first waits for the swapchain's image, and the second lets a copy read the result.
    let dependencies = [
        from_output.src_subpass(vk::SUBPASS_EXTERNAL).dst_stage_mask(output).dst_access_mask(write),
        from_output
            .dst_subpass(vk::SUBPASS_EXTERNAL)
            .src_access_mask(write)
            .dst_stage_mask(vk::PipelineStageFlags::ALL_COMMANDS)
            .dst_access_mask(vk::AccessFlags::MEMORY_READ),
    ];
    let info = vk::RenderPassCreateInfo::default()
        .attachments(&attachments)
        .subpasses(&subpasses)
        .dependencies(&dependencies);
    // SAFETY: everything that the info points at is alive.
    Ok(unsafe { device.create_render_pass(&info, None) }?)
}

fn create_pipeline(
    device: &ash::Device,
    pass: vk::RenderPass,
    layout: vk::PipelineLayout,
) -> Result<vk::Pipeline> {
    let spirv = include_bytes!(concat!(env!("OUT_DIR"), "/triangle.spv"));
    let code = ash::util::read_spv(&mut Cursor::new(spirv))?;
    // SAFETY: build.rs has validated the shader.
    let module = unsafe {
        device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)
    }?;
    let stages =
        [(vk::ShaderStageFlags::VERTEX, c"vertex"), (vk::ShaderStageFlags::FRAGMENT, c"fragment")]
            .map(|(stage, name)| {
                vk::PipelineShaderStageCreateInfo::default().module(module).stage(stage).name(name)
            });
    let bindings =
        [vk::VertexInputBindingDescription::default().stride(size_of::<Vertex>() as u32)];
    let attributes = [(0, vk::Format::R32G32_SFLOAT, 0), (1, vk::Format::R32G32B32_SFLOAT, 8)].map(
        |(location, format, offset)| vk::VertexInputAttributeDescription {
            location,
            binding: 0,
            format,
            offset,
        },
    );
    let input = vk::PipelineVertexInputStateCreateInfo::default()
        .vertex_binding_descriptions(&bindings)
        .vertex_attribute_descriptions(&attributes);
    let assembly = vk::PipelineInputAssemblyStateCreateInfo::default()
        .topology(vk::PrimitiveTopology::TRIANGLE_LIST);
    let viewport =
        vk::PipelineViewportStateCreateInfo::default().viewport_count(1).scissor_count(1);
    let raster = vk::PipelineRasterizationStateCreateInfo::default().line_width(1.0);
    let samples = vk::PipelineMultisampleStateCreateInfo::default()
        .rasterization_samples(vk::SampleCountFlags::TYPE_1);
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
        .color_blend_state(&blend)
        .dynamic_state(&dynamic)
        .layout(layout)
        .render_pass(pass);
    // SAFETY: everything that the info points at is alive, and a pipeline outlives its module.
    unsafe {
        let made = device.create_graphics_pipelines(Default::default(), &[info], None);
        device.destroy_shader_module(module, None);
        Ok(made.map_err(|(_, result)| result)?[0])
    }
}
