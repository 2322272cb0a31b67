//! The stand-in for an engine that the recipes in `docs/` run on, as doctests. They are marked
//! `standalone_crate`, since their path to this file holds only if rustdoc does not merge them.
//!
//! It has no pipeline: where a real engine would draw from some bytes, it copies them to a log. It
//! runs under the Khronos layer, and fails the recipe if the layer says anything.

pub use vkbuf::ash::vk::{self, AccessFlags2 as Access, PipelineStageFlags2 as Stage};
pub use vkbuf::*;

/// The bytes that one draw can read, and the most draws in a recipe.
const LOG: (u64, u64) = (256, 16);

/// Opens a device, with an engine on it.
pub fn start() -> Result<(Device, Queue, Engine)> {
    let device = Device::new(DeviceOptions::new().vulkan_validation(true).transfer_queue(true))?;
    let log = buffer(&device, LOG.0 * LOG.1)?.share()?;
    device.queue().flush()?.wait()?;
    let info = vk::CommandPoolCreateInfo::default().queue_family_index(device.raw().queue_family);
    // SAFETY: the device has that family.
    let pool = unsafe { device.ash_device().create_command_pool(&info, None) }.unwrap();
    let (draws, images, semaphores) = Default::default();
    let engine = Engine {
        before: device.stats(),
        device: device.clone(),
        pool,
        log,
        draws,
        images,
        semaphores,
    };
    Ok((device.clone(), device.queue(), engine))
}

/// A buffer of zeros that can be written, copied and drawn from.
pub fn buffer(device: &Device, size: u64) -> Result<Buffer> {
    let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    device.create_buffer(&BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
}

/// How [`Engine::draw`] uses a buffer. A real draw would name `VERTEX_INPUT` and
/// `VERTEX_ATTRIBUTE_READ`, or the like.
pub fn drawn() -> ShareOptions {
    ShareOptions::new(Stage::TRANSFER, Access::TRANSFER_READ)
}

/// Records batches for a recipe to submit. Dropping it destroys the device.
pub struct Engine {
    device: Device,
    before: Stats,
    pool: vk::CommandPool,
    log: SharedBuffer,
    /// How many bytes each draw has read.
    draws: Vec<u64>,
    images: Vec<(vk::Image, vk::DeviceMemory)>,
    semaphores: Vec<vk::Semaphore>,
}

/// An image of one row.
#[derive(Clone, Copy)]
pub struct Image {
    /// The `VkImage`.
    pub handle: vk::Image,
    /// A copy of all of it, to or from offset 0 of a buffer.
    pub region: vk::BufferImageCopy,
}

impl Image {
    /// A barrier that changes the layout of all of it.
    pub fn barrier(
        self,
        old: vk::ImageLayout,
        new: vk::ImageLayout,
    ) -> vk::ImageMemoryBarrier<'static> {
        vk::ImageMemoryBarrier::default()
            .image(self.handle)
            .subresource_range(COLOUR)
            .old_layout(old)
            .new_layout(new)
    }
}

impl Engine {
    /// A batch of the commands that `record` makes, which can be submitted again and again.
    pub fn record(
        &self,
        record: impl FnOnce(&ash::Device, vk::CommandBuffer),
    ) -> vk::SubmitInfo<'static> {
        let device = self.device.ash_device();
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool)
            .command_buffer_count(1);
        // SAFETY: one thread uses the pool, and the command buffer is new.
        unsafe {
            let commands = device.allocate_command_buffers(&info).unwrap().leak();
            let flags = vk::CommandBufferUsageFlags::SIMULTANEOUS_USE;
            device
                .begin_command_buffer(
                    commands[0],
                    &vk::CommandBufferBeginInfo::default().flags(flags),
                )
                .unwrap();
            record(device, commands[0]);
            device.end_command_buffer(commands[0]).unwrap();
            vk::SubmitInfo::default().command_buffers(commands)
        }
    }

    /// A batch that reads `bytes`.
    ///
    /// # Safety
    ///
    /// They are shared, or in an arena's frame, until the batch has been submitted.
    pub unsafe fn draw(&mut self, bytes: RawBuffer) -> vk::SubmitInfo<'static> {
        let (log, index) = (self.log.raw(), self.draws.len() as u64);
        assert!(bytes.size <= LOG.0 && index < LOG.1);
        self.draws.push(bytes.size);
        let regions = [vk::BufferCopy {
            src_offset: bytes.offset,
            dst_offset: log.offset + index * LOG.0,
            size: bytes.size,
        }];
        // SAFETY: the caller's contract, and the log has room.
        self.record(|device, commands| unsafe {
            device.cmd_copy_buffer(commands, bytes.handle, log.handle, &regions)
        })
    }

    /// Stands for a dispatch: a batch that copies `input` to `output`, and ends with a barrier to the host.
    ///
    /// # Safety
    ///
    /// They are equally long, and shared whenever the batch is submitted.
    pub unsafe fn dispatch(&self, input: RawBuffer, output: RawBuffer) -> vk::SubmitInfo<'static> {
        let regions = [vk::BufferCopy {
            src_offset: input.offset,
            dst_offset: output.offset,
            size: input.size,
        }];
        let to_host = [vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ | vk::AccessFlags::HOST_WRITE)];
        // SAFETY: the caller's contract.
        self.record(|device, commands| unsafe {
            device.cmd_copy_buffer(commands, input.handle, output.handle, &regions);
            let (after, before) = (vk::PipelineStageFlags::TRANSFER, vk::PipelineStageFlags::HOST);
            device.cmd_pipeline_barrier(
                commands,
                after,
                before,
                Default::default(),
                &to_host,
                &[],
                &[],
            );
        })
    }

    /// A new timeline semaphore, at 0.
    pub fn semaphore(&mut self) -> vk::Semaphore {
        let mut kind =
            vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        let info = vk::SemaphoreCreateInfo::default().push_next(&mut kind);
        // SAFETY: vkbuf's device has timeline semaphores.
        let semaphore = unsafe { self.device.ash_device().create_semaphore(&info, None) }.unwrap();
        self.semaphores.push(semaphore);
        semaphore
    }

    /// The family of the queue that [`submit_compute`](Self::submit_compute) uses.
    pub fn compute_family(&self) -> u32 {
        self.device.raw().queue_family
    }

    /// Stands for a submit to an async compute queue, with no vkbuf call. lavapipe has one queue, so it uses that.
    ///
    /// # Safety
    ///
    /// `batch` is valid, the signal that it waits for is already submitted, and the one that it gives is new.
    pub unsafe fn submit_compute(
        &self,
        wait: (vk::Semaphore, u64),
        batch: vk::SubmitInfo<'_>,
        signal: (vk::Semaphore, u64),
    ) {
        let (raw, semaphores, values) = (self.device.raw(), [wait.0, signal.0], [wait.1, signal.1]);
        let mut values = vk::TimelineSemaphoreSubmitInfo::default()
            .wait_semaphore_values(&values[..1])
            .signal_semaphore_values(&values[1..]);
        let batch = batch
            .wait_semaphores(&semaphores[..1])
            .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
            .signal_semaphores(&semaphores[1..])
            .push_next(&mut values);
        // SAFETY: the caller's contract, under the queue's lock.
        raw.lock
            .with(|| unsafe {
                self.device.ash_device().queue_submit(raw.queue, &[batch], vk::Fence::null())
            })
            .unwrap();
    }

    /// Waits for the draws, and gives the words that each has read.
    pub fn seen(&self) -> Result<Vec<Vec<u32>>> {
        let log = self.device.queue().read_buffer(self.log.buffer(), ..)?.wait()?;
        let entries = log.chunks(LOG.0 as usize).zip(&self.draws);
        let words =
            |bytes: &[u8]| bytes.chunks(4).map(bytemuck::pod_read_unaligned::<u32>).collect();
        Ok(entries.map(|(bytes, &size)| words(&bytes[..size as usize])).collect())
    }

    /// What vkbuf has done since the start or the last call.
    pub fn cost(&mut self) -> Stats {
        let now = self.device.stats();
        now - std::mem::replace(&mut self.before, now)
    }

    /// Creates an image in the `GENERAL` layout.
    ///
    /// # Safety
    ///
    /// The device can copy to and from such an image.
    pub unsafe fn image(&mut self, format: vk::Format, width: u32) -> Image {
        // SAFETY: the caller's contract, and the image is new.
        unsafe {
            let image = self.unused_image(format, width);
            self.run(|_, commands| self.barrier(commands, image, vk::ImageLayout::UNDEFINED));
            image
        }
    }

    /// Creates an image that no queue has used. Its tiling is linear, since few GPUs have another for texels
    /// of 12 bytes.
    ///
    /// # Safety
    ///
    /// As for [`image`](Self::image).
    pub unsafe fn unused_image(&mut self, format: vk::Format, width: u32) -> Image {
        let (device, extent) =
            (self.device.ash_device(), vk::Extent3D { width, height: 1, depth: 1 });
        let info = vk::ImageCreateInfo::default()
            .image_type(vk::ImageType::TYPE_2D)
            .format(format)
            .extent(extent)
            .mip_levels(1)
            .array_layers(1)
            .samples(vk::SampleCountFlags::TYPE_1)
            .tiling(vk::ImageTiling::LINEAR)
            .usage(vk::ImageUsageFlags::TRANSFER_SRC | vk::ImageUsageFlags::TRANSFER_DST);
        let layers =
            vk::ImageSubresourceLayers::default().aspect_mask(COLOUR.aspect_mask).layer_count(1);
        // SAFETY: the caller's contract, and the memory meets the image's needs.
        unsafe {
            let handle = device.create_image(&info, None).unwrap();
            let needs = device.get_image_memory_requirements(handle);
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index(needs.memory_type_bits.trailing_zeros());
            let memory = device.allocate_memory(&info, None).unwrap();
            device.bind_image_memory(handle, memory, 0).unwrap();
            self.images.push((handle, memory));
            Image {
                handle,
                region: vk::BufferImageCopy::default()
                    .image_subresource(layers)
                    .image_extent(extent),
            }
        }
    }

    /// Stands for rendering: fills an image of unsigned integers with `value`.
    ///
    /// # Safety
    ///
    /// `commands` is recording, and the image is this engine's.
    pub unsafe fn render(&self, commands: vk::CommandBuffer, image: Image, value: u32) {
        let (colour, layout) =
            (vk::ClearColorValue { uint32: [value; 4] }, vk::ImageLayout::GENERAL);
        // SAFETY: the caller's contract.
        unsafe {
            self.barrier(commands, image, layout);
            self.device.ash_device().cmd_clear_color_image(
                commands,
                image.handle,
                layout,
                &colour,
                &[COLOUR],
            );
            self.barrier(commands, image, layout);
        }
    }

    /// Waits for all work, and gives the texels of an image in the `GENERAL` layout.
    ///
    /// # Safety
    ///
    /// The image is this engine's, and `T` is the size of its texel.
    pub unsafe fn texels<T: bytemuck::Pod>(&self, image: Image) -> Result<Vec<T>> {
        let size = u64::from(image.region.image_extent.width) * size_of::<T>() as u64;
        let shared = buffer(&self.device, size + size_of::<T>() as u64)?.share()?;
        let (raw, layout) = (shared.raw(), vk::ImageLayout::GENERAL);
        let offset = raw.offset.next_multiple_of(size_of::<T>() as u64);
        // SAFETY: the caller's contract, and the buffer has room from that offset.
        unsafe {
            self.run(|device, commands| {
                self.barrier(commands, image, layout);
                let regions = [image.region.buffer_offset(offset)];
                device.cmd_copy_image_to_buffer(
                    commands,
                    image.handle,
                    layout,
                    raw.handle,
                    &regions,
                );
            });
        }
        let start = offset - raw.offset;
        let bytes =
            self.device.queue().read_buffer(shared.buffer(), start..start + size)?.wait()?;
        Ok(bytes.chunks(size_of::<T>()).map(bytemuck::pod_read_unaligned).collect())
    }

    /// # Safety
    ///
    /// The commands that `record` makes are valid to submit.
    unsafe fn run(&self, record: impl FnOnce(&ash::Device, vk::CommandBuffer)) {
        // SAFETY: the caller's contract.
        unsafe { self.device.queue().submit_raw(&[self.record(record)], vk::Fence::null()) }
            .unwrap();
    }

    /// Orders the transfers of `image`, and takes it to the `GENERAL` layout.
    ///
    /// # Safety
    ///
    /// `commands` is recording, and the image will be in `old_layout`.
    unsafe fn barrier(
        &self,
        commands: vk::CommandBuffer,
        image: Image,
        old_layout: vk::ImageLayout,
    ) {
        let images = [image
            .barrier(old_layout, vk::ImageLayout::GENERAL)
            .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .dst_access_mask(vk::AccessFlags::TRANSFER_READ | vk::AccessFlags::TRANSFER_WRITE)];
        let (device, stage) = (self.device.ash_device(), vk::PipelineStageFlags::TRANSFER);
        // SAFETY: the caller's contract.
        unsafe {
            device.cmd_pipeline_barrier(
                commands,
                stage,
                stage,
                Default::default(),
                &[],
                &[],
                &images,
            )
        };
    }
}

const COLOUR: vk::ImageSubresourceRange = vk::ImageSubresourceRange {
    aspect_mask: vk::ImageAspectFlags::COLOR,
    base_mip_level: 0,
    level_count: 1,
    base_array_layer: 0,
    layer_count: 1,
};

impl Drop for Engine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        let device = self.device.ash_device();
        // After this flush, vkbuf has finished with the semaphores.
        self.device.queue().flush().unwrap().wait().unwrap();
        // SAFETY: the queue's lock is held for the wait, after which nothing uses these objects.
        unsafe {
            self.device.raw().lock.with(|| device.device_wait_idle()).unwrap();
            device.destroy_command_pool(self.pool, None);
            self.semaphores.iter().for_each(|&it| device.destroy_semaphore(it, None));
            for &(image, memory) in &self.images {
                device.destroy_image(image, None);
                device.free_memory(memory, None);
            }
        }
        self.device.destroy().unwrap();
        assert_eq!(self.device.take_validation_messages(), [""; 0]);
    }
}
