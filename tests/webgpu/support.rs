//! A device whose test fails on an uncaptured error or a message from the Khronos layer.

use std::ops::Deref;
use std::sync::mpsc::{self, Receiver};

use bytemuck::Pod;
use vkbuf::webgpu::{
    self, Adapter, AdapterOptions, Buffer, CommandEncoder, Device, ErrorFilter, Exception,
    ExceptionKind, GpuError, MAP_MODE_READ,
};
use vkbuf::{BufferDescriptor, BufferUsages as Usages, DeviceOptions};

pub(crate) fn adapter() -> Adapter {
    let options =
        AdapterOptions::default().device(DeviceOptions::default().vulkan_validation(true));
    webgpu::request_adapter(options).expect("the tests need a Vulkan driver")
}

pub(crate) fn descriptor(size: u64, usage: Usages, mapped: bool) -> BufferDescriptor<'static> {
    BufferDescriptor { label: Some("subject"), size, usage, mapped_at_creation: mapped }
}

/// The kind of exception that a call threw, if any.
pub(crate) fn thrown<T>(result: Result<T, Exception>) -> Option<ExceptionKind> {
    result.err().map(|exception| exception.kind())
}

pub(crate) struct Fixture {
    device: Device,
    pub(crate) uncaptured: Receiver<GpuError>,
}

impl Deref for Fixture {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.device
    }
}

impl Fixture {
    pub(crate) fn new() -> Self {
        Self::of(adapter().request_device(&[], &[]).unwrap())
    }

    pub(crate) fn of(device: Device) -> Self {
        let (sender, uncaptured) = mpsc::channel();
        device.on_uncaptured_error(move |error| drop(sender.send(error)));
        Self { device, uncaptured }
    }

    pub(crate) fn buffer(&self, size: u64, usage: Usages) -> Buffer {
        self.create_buffer(&descriptor(size, usage, false)).unwrap()
    }

    pub(crate) fn readable(&self, size: u64) -> Buffer {
        self.buffer(size, Usages::MAP_READ | Usages::COPY_DST)
    }

    pub(crate) fn invalid(&self, mapped: bool) -> Buffer {
        let descriptor = descriptor(16, Usages::all(), mapped);
        self.refuses("usage", || self.create_buffer(&descriptor).unwrap())
    }

    /// A buffer that holds `words`, and can be copied from and to.
    pub(crate) fn filled(&self, words: &[u32]) -> Buffer {
        let (size, usage) = (size_of_val(words) as u64, Usages::COPY_SRC | Usages::COPY_DST);
        let buffer = self.create_buffer(&descriptor(size, usage, true)).unwrap();
        buffer.get_mapped_range(0, None).unwrap().write(0, words).unwrap();
        buffer.unmap();
        buffer
    }

    pub(crate) fn run(&self, record: impl FnOnce(&mut CommandEncoder)) {
        let mut encoder = self.create_command_encoder(None);
        record(&mut encoder);
        self.queue().submit([&encoder.finish()]);
    }

    /// The contents of a buffer that has `MAP_READ` or `COPY_SRC`.
    pub(crate) fn contents<T: Pod>(&self, buffer: &Buffer) -> Vec<T> {
        if !buffer.usage().contains(Usages::MAP_READ) {
            let readback = self.readable(buffer.size());
            self.run(|encoder| encoder.copy_buffer_to_buffer(buffer, 0, &readback, 0, None));
            return self.contents(&readback);
        }
        buffer.map_async(MAP_MODE_READ, 0, None).unwrap().wait().unwrap();
        let mut elements = vec![T::zeroed(); buffer.size() as usize / size_of::<T>()];
        buffer.get_mapped_range(0, None).unwrap().read(0, &mut elements).unwrap();
        buffer.unmap();
        elements
    }

    /// Checks that `call` raises a validation error that mentions `words`.
    #[track_caller]
    pub(crate) fn refuses<T>(&self, words: &str, call: impl FnOnce() -> T) -> T {
        self.push_error_scope(ErrorFilter::Validation);
        let result = call();
        let message = self.pop_error_scope().unwrap().expect("no error was raised").to_string();
        assert!(message.contains(words), "{message:?} does not mention {words:?}");
        result
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.destroy();
            assert_eq!(self.uncaptured.try_recv().ok().map(|error| error.to_string()), None);
            assert_eq!(self.inner().take_validation_messages(), [""; 0]);
        }
    }
}

#[test]
#[should_panic(expected = "cannot have usage")]
fn the_fixture_fails_a_test_that_leaves_an_error_uncaptured() {
    Fixture::new().buffer(4, Usages::empty());
}
