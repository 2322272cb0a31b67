//! A `VkBuffer` that vkbuf did not make, in coherent memory of its own.

use vkbuf::ash::{self, vk};
use vkbuf::*;

use super::functions;

/// What lies either side of the range that is imported.
const GUARD: u8 = 0x6b;
const OFFSET: u64 = 256;

/// Dropping it destroys the buffer, and fails the test if a byte outside the range has changed.
pub(crate) struct EngineBuffer {
    device: ash::Device,
    handle: vk::Buffer,
    usage: vk::BufferUsageFlags,
    memory: vk::DeviceMemory,
    start: *mut u8,
    size: usize,
}

// SAFETY: a mapping belongs to no thread, and only the drop reads it.
unsafe impl Send for EngineBuffer {}
// SAFETY: as above.
unsafe impl Sync for EngineBuffer {}

impl EngineBuffer {
    /// A buffer whose range holds `data`.
    pub(crate) fn new(device: &Device, usage: vk::BufferUsageFlags, data: &[u8]) -> Self {
        let (raw, guard) = (device.raw(), [GUARD; OFFSET as usize]);
        let ((instance, device), bytes) = (functions(&raw), [&guard, data, &guard].concat());
        let wanted = vk::MemoryPropertyFlags::HOST_VISIBLE | vk::MemoryPropertyFlags::HOST_COHERENT;
        // SAFETY: the memory meets the buffer's needs, and is mapped whole.
        unsafe {
            let info = vk::BufferCreateInfo::default().size(bytes.len() as u64).usage(usage);
            let handle = device.create_buffer(&info, None).unwrap();
            let needs = device.get_buffer_memory_requirements(handle);
            let types =
                instance.get_physical_device_memory_properties(raw.physical_device).memory_types;
            let suits = |&index: &u32| {
                needs.memory_type_bits >> index & 1 == 1
                    && types[index as usize].property_flags.contains(wanted)
            };
            let info = vk::MemoryAllocateInfo::default()
                .allocation_size(needs.size)
                .memory_type_index((0..32).find(suits).unwrap());
            let memory = device.allocate_memory(&info, None).unwrap();
            device.bind_buffer_memory(handle, memory, 0).unwrap();
            let start = device
                .map_memory(memory, 0, vk::WHOLE_SIZE, Default::default())
                .unwrap()
                .cast::<u8>();
            start.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            Self { device, handle, usage, memory, start, size: data.len() }
        }
    }

    /// The range from `offset` on.
    pub(crate) fn options(&self, offset: u64) -> ImportOptions {
        ImportOptions::new(self.handle, OFFSET + offset, self.usage)
    }

    /// What the range holds. The GPU has finished with it.
    pub(crate) fn bytes(&self) -> Vec<u8> {
        // SAFETY: the range lies in the mapping.
        unsafe { std::slice::from_raw_parts(self.start.add(OFFSET as usize), self.size) }.to_vec()
    }

    /// Records a copy of `source` to the range, and a barrier to the host.
    pub(crate) fn copy_from(&self, recorder: &RawRecorder<'_>, source: RawBuffer) {
        use vk::{AccessFlags as Mask, PipelineStageFlags as Stage};
        let (list, RawBuffer { handle, offset, size, .. }) = (recorder.command_buffer(), source);
        let region = vk::BufferCopy { src_offset: offset, dst_offset: OFFSET, size };
        let shown = vk::MemoryBarrier::default()
            .src_access_mask(Mask::TRANSFER_WRITE)
            .dst_access_mask(Mask::HOST_READ);
        let (from, to, none) = (Stage::TRANSFER, Stage::HOST, Default::default());
        // SAFETY: the list is recording, and the layer checks the range.
        unsafe {
            self.device.cmd_copy_buffer(list, handle, self.handle, &[region]);
            self.device.cmd_pipeline_barrier(list, from, to, none, &[shown], &[], &[]);
        }
    }

    /// Imports the whole range, and gives the buffer to vkbuf to drop.
    pub(crate) fn import(self, device: &Device, usage: BufferUsages) -> Result<Buffer> {
        let size = self.size as u64;
        let descriptor =
            BufferDescriptor { label: Some("import"), size, usage, mapped_at_creation: false };
        // SAFETY: the owner keeps the buffer alive, and nothing else uses it.
        unsafe { device.import_buffer(&descriptor, self.options(0).owner(self)) }
    }
}

impl Drop for EngineBuffer {
    fn drop(&mut self) {
        // SAFETY: the guards lie in the mapping, and whoever drops this has outwaited the GPU.
        let intact = unsafe {
            let guard = |at| std::slice::from_raw_parts(self.start.add(at), OFFSET as usize);
            let intact =
                [0, OFFSET as usize + self.size].map(guard) == [[GUARD; OFFSET as usize]; 2];
            self.device.destroy_buffer(self.handle, None);
            self.device.free_memory(self.memory, None);
            intact
        };
        assert!(
            intact || std::thread::panicking(),
            "a byte outside the imported range has changed"
        );
    }
}
