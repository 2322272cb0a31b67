//! The plain Vulkan that the recipes share: a device with extensions, and a buffer in external memory.

use std::ffi::CStr;

use ash::vk::{self, BufferUsageFlags as Usage, MemoryPropertyFlags};
use vkbuf::{Device, DeviceOptions, RawDevice, RawFeatures};

use crate::Result;

/// The usage of every buffer here. With `STORAGE_BUFFER` too, many small writes would cost less.
pub(crate) const USAGE: Usage =
    Usage::from_raw(Usage::TRANSFER_SRC.as_raw() | Usage::TRANSFER_DST.as_raw());

/// An engine's own device, and vkbuf on top of it. Drop it after all else that was made from it.
pub(crate) struct Engine {
    pub(crate) instance: ash::Instance,
    pub(crate) physical_device: vk::PhysicalDevice,
    pub(crate) device: ash::Device,
    pub(crate) buffers: Device,
}

/// A `VkBuffer` and its own memory, which are destroyed with it.
pub(crate) struct ExternalBuffer {
    device: ash::Device,
    pub(crate) handle: vk::Buffer,
    pub(crate) needs: vk::MemoryRequirements,
    /// It is null until [`bind`](Self::bind).
    pub(crate) memory: vk::DeviceMemory,
}

impl Engine {
    /// Creates a device with `extensions` in the instance of `adapter`, which must outlive it.
    pub(crate) fn new(adapter: &Device, extensions: &[&CStr]) -> Result<Self> {
        let RawDevice { get_instance_proc_addr, physical_device, queue_family, .. } = adapter.raw();
        // SAFETY: the handles are those of a live device, which has timeline semaphores; the extensions
        // are offered; and `raw` describes the new device truly.
        unsafe {
            let loader = ash::StaticFn { get_instance_proc_addr };
            let instance = ash::Instance::load(&loader, adapter.raw().instance);
            let offered = instance.enumerate_device_extension_properties(physical_device)?;
            for &name in extensions {
                if !offered.iter().any(|offer| offer.extension_name_as_c_str() == Ok(name)) {
                    let (device, name) = (&adapter.info().name, name.to_string_lossy());
                    return Err(format!("{device} lacks {name}").into());
                }
            }
            let names = Vec::from_iter(extensions.iter().map(|name| name.as_ptr()));
            let queues = [vk::DeviceQueueCreateInfo::default()
                .queue_family_index(queue_family)
                .queue_priorities(&[1.0])];
            let mut features =
                vk::PhysicalDeviceVulkan12Features::default().timeline_semaphore(true);
            let info = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .enabled_extension_names(&names)
                .push_next(&mut features);
            let device = instance.create_device(physical_device, &info, None)?;
            let raw = RawDevice::new(
                get_instance_proc_addr,
                instance.handle(),
                physical_device,
                device.handle(),
                adapter.raw().api_version,
                device.get_device_queue(queue_family, 0),
                queue_family,
            );
            let raw = raw.features(RawFeatures::TIMELINE_SEMAPHORE);
            let buffers = Device::from_raw(raw, DeviceOptions::default())?;
            Ok(Self { instance, physical_device, device, buffers })
        }
    }

    /// A buffer with no memory yet, for memory that does what `features` says with this kind of handle.
    pub(crate) fn external_buffer(
        &self,
        size: usize,
        kind: vk::ExternalMemoryHandleTypeFlags,
        features: vk::ExternalMemoryFeatureFlags,
    ) -> Result<ExternalBuffer> {
        let query = vk::PhysicalDeviceExternalBufferInfo::default().usage(USAGE).handle_type(kind);
        let mut answer = vk::ExternalBufferProperties::default();
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
        let info = vk::BufferCreateInfo::default().size(size as u64).usage(USAGE);
        let (physical, device) = (self.physical_device, self.device.clone());
        // SAFETY: the handles are alive, and the driver says that it has this kind of buffer.
        unsafe {
            self.instance.get_physical_device_external_buffer_properties(
                physical,
                &query,
                &mut answer,
            );
            if !answer.external_memory_properties.external_memory_features.contains(features) {
                return Err(format!("a buffer is not {features:?} as {kind:?}").into());
            }
            let handle = device.create_buffer(&info.push_next(&mut external), None)?;
            let needs = device.get_buffer_memory_requirements(handle);
            Ok(ExternalBuffer { device, handle, needs, memory: vk::DeviceMemory::null() })
        }
    }

    /// The first memory type among `bits` that has `flags`.
    pub(crate) fn memory_type(&self, bits: u32, flags: MemoryPropertyFlags) -> Result<u32> {
        // SAFETY: the physical device is this instance's.
        let memory =
            unsafe { self.instance.get_physical_device_memory_properties(self.physical_device) };
        let mut types = (0..).zip(memory.memory_types_as_slice());
        let found = types.find(|(i, t)| bits >> i & 1 == 1 && t.property_flags.contains(flags));
        Ok(found.ok_or_else(|| format!("no memory type in {bits:#b} is {flags:?}"))?.0)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // This also drops the owners of any imports that are left.
        if self.buffers.destroy().is_ok() {
            // SAFETY: vkbuf has let go, and the recipes drop their own objects first.
            unsafe { self.device.destroy_device(None) };
        }
    }
}

impl ExternalBuffer {
    /// Allocates, or imports, the buffer's memory.
    ///
    /// # Safety
    ///
    /// It has none yet, and `info` is valid and meets its needs.
    pub(crate) unsafe fn bind(&mut self, info: &vk::MemoryAllocateInfo<'_>) -> Result {
        // SAFETY: the caller's contract.
        unsafe {
            let memory = self.device.allocate_memory(info, None);
            self.memory = memory.map_err(|error| format!("vkAllocateMemory: {error:?}"))?;
            Ok(self.device.bind_buffer_memory(self.handle, self.memory, 0)?)
        }
    }
}

impl Drop for ExternalBuffer {
    fn drop(&mut self) {
        // SAFETY: the GPU uses it only while it is an import's owner, which vkbuf drops afterwards.
        unsafe {
            self.device.destroy_buffer(self.handle, None);
            self.device.free_memory(self.memory, None);
        }
    }
}
