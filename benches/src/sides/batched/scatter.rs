//! Many records moved by one dispatch. A table, and for writes the records after it, go through
//! the belt into a scratch buffer.
//!
//! On a discrete GPU the belt's memory is across the bus, where a store is cheap only if it
//! continues the one before. So the table is written whole, and then the records.

use wgpu::util::StagingBelt;
use wgpu::{
    BindGroup, BindGroupDescriptor, BindGroupEntry, Buffer, BufferSize, ComputePipeline,
    ComputePipelineDescriptor, PipelineCompilationOptions,
};

use super::{RECORD, Record};
use crate::sides::wgpu_device::{STORAGE, WgpuDevice};

/// The entries that one workgroup takes, as in the shader.
const GROUP: usize = 64;
const ENTRY: usize = 8;
const VEC4: u32 = 16;

/// One of the shader's two entry points, with what it binds.
pub(super) struct Scatter {
    pipeline: ComputePipeline,
    scratch: Buffer,
    /// The bind group of the bank that was written last.
    bound: Option<(Buffer, BindGroup)>,
}

impl Scatter {
    pub(super) fn new(gpu: &WgpuDevice, entry_point: &str) -> Self {
        let device = &gpu.device;
        // A GPU wants neighbouring invocations on neighbouring bytes. lavapipe pays for each one.
        let width = if gpu.is_cpu { 1.0 } else { 4.0 };
        let pipeline = device.create_compute_pipeline(&ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::include_wgsl!("scatter.wgsl")),
            entry_point: Some(entry_point),
            compilation_options: PipelineCompilationOptions {
                constants: &[("WIDTH", width)],
                ..Default::default()
            },
            cache: None,
        });
        Self { pipeline, scratch: gpu.create(0, STORAGE), bound: None }
    }

    /// Lets go of a bank that is about to be dropped.
    pub(super) fn unbind(&mut self) {
        self.bound = None;
    }

    /// Writes records from `data`, or with `None` copies them within the bank. The entry point
    /// must be the one for that.
    pub(super) fn run(
        &mut self,
        gpu: &mut WgpuDevice,
        belt: &mut StagingBelt,
        bank: &Buffer,
        records: &[Record],
        data: Option<&[u8]>,
    ) {
        let entries = records.len().next_multiple_of(GROUP);
        let len = (entries * ENTRY + data.map_or(0, |_| records.len() * RECORD)) as u64;
        if self.scratch.size() < len {
            (self.scratch, self.bound) = (gpu.create(len, STORAGE), None);
        }
        let size = BufferSize::new(len).expect("there are records");
        let mut staged = belt.write_buffer(gpu.encoder(), &self.scratch, 0, size);
        let (table, packed) = staged.slice(..).split_at(entries * ENTRY);
        table.into_chunks::<ENTRY>().0.write_iter((0..entries).map(|index| {
            let index = index.min(records.len() - 1);
            let Record { from, to } = records[index];
            let from =
                if data.is_some() { (entries * ENTRY + index * RECORD) as u32 } else { from };
            (u64::from(from / VEC4) | u64::from(to / VEC4) << 32).to_le_bytes()
        }));
        if let Some(data) = data {
            packed.into_chunks::<RECORD>().0.write_iter(records.iter().map(|r| *r.bytes(data)));
        }
        drop(staged);

        self.bound.take_if(|(bound, _)| bound != bank);
        let (_, group) = self.bound.get_or_insert_with(|| {
            let entry = |binding, buffer| BindGroupEntry {
                binding,
                resource: Buffer::as_entire_binding(buffer),
            };
            let entries = [entry(0, &self.scratch), entry(2, bank), entry(1, &self.scratch)];
            let group = gpu.device.create_bind_group(&BindGroupDescriptor {
                label: None,
                layout: &self.pipeline.get_bind_group_layout(0),
                // A copy reads no records from the scratch buffer, so its layout lacks that binding.
                entries: &entries[..2 + usize::from(data.is_some())],
            });
            (bank.clone(), group)
        });
        let mut pass = gpu.encoder().begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &*group, &[]);
        pass.dispatch_workgroups((entries / GROUP) as u32, 1, 1);
    }
}
