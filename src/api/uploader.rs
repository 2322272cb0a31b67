//! Streaming from a loader thread.

use bytemuck::NoUninit;

use super::{Buffer, RawBuffer, RawRecorder, Submission, WriteView};
use crate::engine::{self, UploaderSettings};
use crate::error::Result;
use crate::validate::Unit;

/// How to set an [`Uploader`] up.
#[derive(Clone, Debug)]
#[must_use]
pub struct UploaderOptions(pub(super) UploaderSettings);

impl Default for UploaderOptions {
    fn default() -> Self {
        Self::new()
    }
}

impl UploaderOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self(UploaderSettings { label: None, budget: 32 << 20 })
    }

    /// Names the uploader in errors and debuggers.
    pub fn label(self, label: &str) -> Self {
        Self(UploaderSettings { label: Some(label.into()), ..self.0 })
    }

    /// Caps the bytes of its writes that are unsent or in flight: 32 MiB by default, and at least 1 KiB. One view
    /// or `record_raw` alone may pass it. It is lowered to a quarter of the device's memory budget, and to the
    /// adapter's largest buffer.
    pub fn budget(self, bytes: u64) -> Self {
        Self(UploaderSettings { budget: bytes, ..self.0 })
    }
}

/// A batch of writes with its own staging, so that a loader thread never takes a frame's staging or
/// rides in a frame's submit. It uses the device's transfer queue if there is one. Otherwise, and for
/// imported buffers, it uses the main queue, in pieces that fit between frames. So do many small writes, which
/// one dispatch serves there.
///
/// A write takes its place in order when its batch is sent: by [`flush`](Self::flush), or by a call that
/// finds the budget full. vkbuf's later use of those bytes waits for the upload, and its work on other bytes
/// does not. Dropping the uploader sends what is left, and so does [`Device::destroy`](crate::Device::destroy).
/// A drop that cannot submit, as inside the queue lock, leaves that to the next flush.
///
/// In a shared buffer, the engine's earlier use of the bytes must have finished when they are written. It
/// then leaves them alone until the [`Submission`] has completed and it has called
/// [`Queue::flush`](crate::Queue::flush) or `submit_frame`, or else it waits on the submission's semaphore.
///
/// ```
/// # use vkbuf::*;
/// let device = Device::new(DeviceOptions::new().transfer_queue(true))?;
/// let usage = BufferUsages::VERTEX | BufferUsages::COPY_DST | BufferUsages::COPY_SRC;
/// let descriptor = BufferDescriptor { label: None, size: 4096, usage, mapped_at_creation: false };
/// let meshes = device.create_buffer(&descriptor)?;
///
/// let mut uploader = device.create_uploader(UploaderOptions::new())?;
/// uploader.write_buffer(&meshes, 256, &[1u8, 2, 3, 4])?;
/// let upload = uploader.flush()?;
/// assert_eq!(*device.queue().read_buffer(&meshes, 255..260)?.wait()?, [0, 1, 2, 3, 4]);
/// assert!(upload.is_ready());
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Uploader(pub(super) engine::Uploader);

impl Uploader {
    /// Adds a write of `data` at byte `offset` to the batch. The data is copied before the call returns.
    /// When the budget is full, it sends the batch and waits for room.
    ///
    /// # Errors
    ///
    /// As for [`Queue::write_buffer`](crate::Queue::write_buffer), and `Validation` for a buffer that has
    /// a map usage. A write longer than a quarter of the budget, or than 4 MiB, goes in pieces. If one of those
    /// fails, the earlier ones stay.
    pub fn write_buffer<T: NoUninit>(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        data: &[T],
    ) -> Result<()> {
        let written = self.0.write(&buffer.0, offset, bytemuck::cast_slice(data), Unit::Word);
        written.map_err(|reason| self.0.fail("write_buffer", Some(&buffer.0), reason))
    }

    /// As [`write_buffer`](Self::write_buffer), at any offset and of any length.
    ///
    /// # Errors
    ///
    /// As for `write_buffer`, without the rules on alignment.
    pub fn write_bytes(&mut self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        let written = self.0.write(&buffer.0, offset, data, Unit::Byte);
        written.map_err(|reason| self.0.fail("write_bytes", Some(&buffer.0), reason))
    }

    /// Gives `size` zeroed bytes to fill in place, such as from a file, at any alignment. The write joins the
    /// batch when the view is finished. When the budget is full, this sends the batch and waits for room.
    ///
    /// ```
    /// # use vkbuf::*;
    /// # let device = Device::new(DeviceOptions::default())?;
    /// # let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    /// # let meshes = device.create_buffer_init(None, usage, &[0u8; 4])?;
    /// # let mut uploader = device.create_uploader(UploaderOptions::new())?;
    /// let mut view = uploader.write_buffer_with(&meshes, 0, 4)?;
    /// view.copy_from_slice(b"mesh");
    /// view.finish()?;
    /// uploader.flush()?;
    /// assert_eq!(*device.queue().read_buffer(&meshes, ..)?.wait()?, *b"mesh");
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`write_bytes`](Self::write_bytes).
    pub fn write_buffer_with(
        &mut self,
        buffer: &Buffer,
        offset: u64,
        size: u64,
    ) -> Result<WriteView> {
        let view = self.0.view(&buffer.0, offset, size).map(|bytes| WriteView(Some(bytes)));
        view.map_err(|reason| self.0.fail("write_buffer_with", Some(&buffer.0), reason))
    }

    /// Stages `data` at an offset that is a multiple of `align` and of 4, and runs `record` at once with the place
    /// where it lies: the way to upload an image. The commands run in one submit, on a queue of
    /// [`queue_family`](Self::queue_family). Like a write, it may first send the batch and wait for room.
    /// The manual's page on streaming shows how to hand an image over from another family.
    ///
    /// ```standalone_crate
    /// # #[path = "../../examples/manual.rs"] mod manual; use manual::*;
    /// # let (device, _, mut engine) = start()?;
    /// # let image = unsafe { engine.unused_image(vk::Format::R8G8B8A8_UINT, 2) };
    /// # let ready = [image.barrier(vk::ImageLayout::UNDEFINED, vk::ImageLayout::GENERAL)
    /// #     .dst_access_mask(vk::AccessFlags::TRANSFER_WRITE)];
    /// # let make_ready = |ash: &ash::Device, commands| unsafe {
    /// #     let stage = vk::PipelineStageFlags::TRANSFER;
    /// #     ash.cmd_pipeline_barrier(commands, stage, stage, Default::default(), &[], &[], &ready)
    /// # };
    /// let mut uploader = device.create_uploader(UploaderOptions::new())?;
    /// unsafe {
    ///     uploader.record_raw(&[[1u8; 4], [2; 4]], 4, |recorder, texels| {
    ///         let (ash, commands) = (recorder.ash_device(), recorder.command_buffer());
    ///         make_ready(ash, commands); // the engine's barrier to this layout
    ///         let (layout, region) = (vk::ImageLayout::GENERAL, image.region.buffer_offset(texels.offset));
    ///         ash.cmd_copy_buffer_to_image(commands, texels.handle, image.handle, layout, &[region]);
    ///     })
    /// }?;
    /// uploader.flush()?.wait()?;
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The closure does not run, unless it is ending the command buffer that fails.
    /// - `Validation`: `align` is 0.
    /// - `Operation`: the data is longer than the adapter's largest buffer.
    /// - `OutOfMemory`.
    ///
    /// # Safety
    ///
    /// - The commands are valid for that family.
    /// - They touch no vkbuf memory but the staged bytes, which they only read. Hazards on other resources
    ///   are the caller's.
    /// - The closure does not end, reset or keep the command buffer, and closes what it opens.
    /// - Whatever else they use lives until the result of a later [`flush`](Self::flush) has completed.
    ///   An uploader that is dropped in a panic forgets the commands that it has not sent.
    pub unsafe fn record_raw<T: NoUninit, R>(
        &mut self,
        data: &[T],
        align: u64,
        record: impl FnOnce(&RawRecorder<'_>, RawBuffer) -> R,
    ) -> Result<R> {
        let record = |device: &_, command_buffer, source| {
            record(
                &RawRecorder { device, command_buffer },
                RawBuffer::of(&source, size_of_val(data) as u64),
            )
        };
        // SAFETY: the caller's contract.
        let value = unsafe { self.0.record_raw(bytemuck::cast_slice(data), align, record) };
        value.map_err(|reason| self.0.fail("record_raw", None, reason))
    }

    /// The family of the queue that runs the commands of [`record_raw`](Self::record_raw).
    pub fn queue_family(&self) -> u32 {
        self.0.queue_family()
    }

    /// Sends the batch, after any work of the main queue that conflicts with it. The result completes when
    /// all that this uploader has sent has arrived. It may wait: on the main queue, to leave room for
    /// frames, and on a transfer queue, for a buffer's
    /// [`release_after`](crate::SharedBuffer::release_after).
    ///
    /// # Errors
    ///
    /// `OutOfMemory`; what was not sent stays in the batch.
    pub fn flush(&mut self) -> Result<Submission> {
        let notice = self.0.flush().map_err(|reason| self.0.fail("flush", None, reason))?;
        Ok(Submission::new(notice, "flush"))
    }

    /// Ends the uploader without sending its batch. What it has already sent still arrives, and a view that
    /// finishes later goes to the queue.
    pub fn discard(mut self) {
        self.0.discard();
    }

    /// Takes the unsent commands of [`record_raw`](Self::record_raw) out of the batch, and leaves its writes. It
    /// is for an error that is about to destroy what those commands use.
    pub fn discard_raw(&mut self) {
        self.0.discard_raw();
    }
}
