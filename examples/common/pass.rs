//! The one render pass, with a depth buffer and antialiasing, and the images that it draws into.

use ash::vk::{self, AccessFlags as Access, ImageLayout as Layout, PipelineStageFlags as Stage};
use vkbuf::RawBuffer;

use super::image::{self, Image};
use super::{Engine, Pipeline, Result};

/// Every device can draw with four samples, and with this depth format.
pub(crate) const SAMPLES: vk::SampleCountFlags = vk::SampleCountFlags::TYPE_4;
const DEPTH: vk::Format = vk::Format::D16_UNORM;

#[derive(Clone, Copy)]
pub(crate) struct Pass {
    pub(crate) handle: vk::RenderPass,
    format: vk::Format,
}

/// An image to draw into, with the attachments that the pass needs beside it.
pub(crate) struct Target {
    pub(crate) extent: vk::Extent2D,
    pass: Pass,
    image: vk::Image,
    view: vk::ImageView,
    samples: Image,
    depth: Image,
    framebuffer: vk::Framebuffer,
}

impl Pass {
    /// Drawing leaves a target in `final_layout`.
    pub(crate) fn new(
        device: &ash::Device,
        format: vk::Format,
        final_layout: Layout,
    ) -> Result<Self> {
        let [colour, depth, resolved] = [
            (0, Layout::COLOR_ATTACHMENT_OPTIMAL),
            (1, Layout::DEPTH_STENCIL_ATTACHMENT_OPTIMAL),
            (2, Layout::COLOR_ATTACHMENT_OPTIMAL),
        ]
        .map(|(attachment, layout)| [vk::AttachmentReference { attachment, layout }]);
        let scratch = vk::AttachmentDescription::default()
            .format(format)
            .samples(SAMPLES)
            .load_op(vk::AttachmentLoadOp::CLEAR)
            .store_op(vk::AttachmentStoreOp::DONT_CARE)
            .stencil_load_op(vk::AttachmentLoadOp::DONT_CARE);
        let attachments = [
            scratch.final_layout(colour[0].layout),
            scratch.format(DEPTH).final_layout(depth[0].layout),
            scratch
                .samples(vk::SampleCountFlags::TYPE_1)
                .load_op(vk::AttachmentLoadOp::DONT_CARE)
                .store_op(vk::AttachmentStoreOp::STORE)
                .final_layout(final_layout),
        ];
        let subpasses = [vk::SubpassDescription::default()
            .color_attachments(&colour)
            .depth_stencil_attachment(&depth[0])
            .resolve_attachments(&resolved)];
        let drawing = Stage::EARLY_FRAGMENT_TESTS
            | Stage::LATE_FRAGMENT_TESTS
            | Stage::COLOR_ATTACHMENT_OUTPUT;
        let writes = Access::DEPTH_STENCIL_ATTACHMENT_WRITE | Access::COLOR_ATTACHMENT_WRITE;
        let after_drawing =
            vk::SubpassDependency::default().src_stage_mask(drawing).src_access_mask(writes);
        // The first waits for the swapchain's image and for the frame before. The second lets a copy
        // read the result.
        let dependencies = [
            after_drawing
                .src_subpass(vk::SUBPASS_EXTERNAL)
                .dst_stage_mask(drawing)
                .dst_access_mask(writes | Access::DEPTH_STENCIL_ATTACHMENT_READ),
            after_drawing
                .dst_subpass(vk::SUBPASS_EXTERNAL)
                .dst_stage_mask(Stage::TRANSFER)
                .dst_access_mask(Access::TRANSFER_READ),
        ];
        let info = vk::RenderPassCreateInfo::default()
            .attachments(&attachments)
            .subpasses(&subpasses)
            .dependencies(&dependencies);
        // SAFETY: everything that the info points at is alive.
        let handle = unsafe { device.create_render_pass(&info, None) }?;
        Ok(Self { handle, format })
    }

    /// # Safety
    ///
    /// The queue is idle, and the pass's targets have been destroyed.
    pub(crate) unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller's contract.
        unsafe { device.destroy_render_pass(self.handle, None) };
    }
}

impl Target {
    /// # Safety
    ///
    /// `image` is a colour attachment of this extent, in the pass's format.
    pub(crate) unsafe fn new(
        engine: &Engine,
        &pass: &Pass,
        image: vk::Image,
        extent: vk::Extent2D,
    ) -> Result<Self> {
        let device = &engine.device;
        // SAFETY: the caller's contract, and every device supports the other two images.
        unsafe {
            let scratch = |format, usage| Image::new(engine, format, extent, SAMPLES, usage);
            let samples = scratch(pass.format, vk::ImageUsageFlags::COLOR_ATTACHMENT)?;
            let depth = scratch(DEPTH, vk::ImageUsageFlags::DEPTH_STENCIL_ATTACHMENT)?;
            let view = image::create_view(device, image, pass.format, vk::ImageAspectFlags::COLOR)?;
            let views = [samples.view, depth.view, view];
            let info = vk::FramebufferCreateInfo::default()
                .render_pass(pass.handle)
                .attachments(&views)
                .width(extent.width)
                .height(extent.height)
                .layers(1);
            let framebuffer = device.create_framebuffer(&info, None)?;
            Ok(Self { extent, pass, image, view, samples, depth, framebuffer })
        }
    }

    /// The size of its pixels in bytes.
    pub(crate) fn size(&self) -> u64 {
        4 * u64::from(self.extent.width) * u64::from(self.extent.height)
    }

    /// Clears the target to `background`, binds `pipeline`, and leaves the caller to draw and to end the
    /// render pass.
    ///
    /// # Safety
    ///
    /// `commands` is recording, outside a render pass.
    pub(crate) unsafe fn begin_pass(
        &self,
        device: &ash::Device,
        commands: vk::CommandBuffer,
        pipeline: &Pipeline,
        background: [f32; 4],
    ) {
        let clear = [
            vk::ClearValue { color: vk::ClearColorValue { float32: background } },
            vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth: 1.0, stencil: 0 } },
        ];
        let begin = vk::RenderPassBeginInfo::default()
            .render_pass(self.pass.handle)
            .framebuffer(self.framebuffer)
            .render_area(self.extent.into())
            .clear_values(&clear);
        let viewport = vk::Viewport::default()
            .width(self.extent.width as f32)
            .height(self.extent.height as f32)
            .max_depth(1.0);
        // SAFETY: the caller's contract.
        unsafe {
            device.cmd_begin_render_pass(commands, &begin, vk::SubpassContents::INLINE);
            device.cmd_bind_pipeline(commands, vk::PipelineBindPoint::GRAPHICS, pipeline.handle);
            device.cmd_set_viewport(commands, 0, &[viewport]);
            device.cmd_set_scissor(commands, 0, &[begin.render_area]);
        }
    }

    /// Records a copy of what has been drawn.
    ///
    /// # Safety
    ///
    /// `commands` is recording, after a pass that ends in `TRANSFER_SRC_OPTIMAL`. The image has the usage
    /// `TRANSFER_SRC`, and `bytes` is a shared buffer of the target's [`size`](Self::size).
    pub(crate) unsafe fn copy_to(
        &self,
        device: &ash::Device,
        commands: vk::CommandBuffer,
        bytes: RawBuffer,
    ) {
        let (layout, regions) = (Layout::TRANSFER_SRC_OPTIMAL, [image::region(bytes, self.extent)]);
        // SAFETY: the caller's contract. The pass has made its writes visible to transfers.
        unsafe {
            device.cmd_copy_image_to_buffer(commands, self.image, layout, bytes.handle, &regions);
        }
    }

    /// # Safety
    ///
    /// The queue is idle.
    pub(crate) unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller's contract.
        unsafe {
            device.destroy_framebuffer(self.framebuffer, None);
            device.destroy_image_view(self.view, None);
            self.samples.destroy(device);
            self.depth.destroy(device);
        }
    }
}
