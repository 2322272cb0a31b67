//! Many pieces moved by one dispatch. A table, and for writes the bytes after it, go through
//! the belt into a scratch buffer.
//!
//! On a discrete GPU the belt's memory is across the bus, where a store is cheap only if it
//! continues the one before. So the table is written whole, and then the records.

use wgpu::util::StagingBelt;
use wgpu::{
    BindGroup, BindGroupDescriptor, BindGroupEntry, Buffer, BufferViewMut, ComputePipeline,
    ComputePipelineDescriptor, PipelineCompilationOptions, WriteOnly,
};

use super::{RECORD, Record, size};
use crate::sides::wgpu_device::{STORAGE, WgpuDevice};

/// The entries that one workgroup takes, as in the shader.
const GROUP: usize = 64;
const ENTRY: usize = 8;
const LONG_ENTRY: usize = 16;
const VEC4: u32 = 16;

/// Where the bytes come from.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    /// The host, by way of the scratch buffer.
    Host(&'a [u8]),
    /// Other places in the target.
    Target,
    Buffer(&'a Buffer),
}

/// One of the shader's entry points, with what it binds.
pub(super) struct Scatter {
    pipeline: ComputePipeline,
    scratch: Buffer,
    /// A bind group for each source and target that it has had.
    bound: Vec<(Buffer, Buffer, BindGroup)>,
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
        Self { pipeline, scratch: gpu.create(0, STORAGE), bound: Vec::new() }
    }

    /// Lets go of its buffers, one of which is about to be dropped.
    pub(super) fn unbind(&mut self) {
        self.bound.clear();
    }

    /// Moves records into `target`. The entry point must be the one for the source.
    pub(super) fn run(
        &mut self,
        gpu: &mut WgpuDevice,
        belt: &mut StagingBelt,
        target: &Buffer,
        records: &[Record],
        source: Source<'_>,
    ) {
        let data = if let Source::Host(data) = source { Some(data) } else { None };
        let entries = records.len().next_multiple_of(GROUP);
        let len = entries * ENTRY + data.map_or(0, |_| records.len() * RECORD);
        let mut staged = self.stage(gpu, belt, len);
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
        self.dispatch(gpu, source, target, entries / GROUP);
    }

    /// Writes ranges of `target`, each an offset and a length, with a workgroup for each. `pack`
    /// lays their bytes end to end. The entry point must be `long_writes`.
    pub(super) fn run_long(
        &mut self,
        gpu: &mut WgpuDevice,
        belt: &mut StagingBelt,
        target: &Buffer,
        ranges: impl ExactSizeIterator<Item = (u32, u32)> + Clone,
        pack: impl FnOnce(WriteOnly<'_, [u8]>),
    ) {
        let (count, bytes) = (ranges.len(), ranges.clone().map(|(_, len)| len).sum::<u32>());
        let mut staged = self.stage(gpu, belt, count * LONG_ENTRY + bytes as usize);
        let (table, packed) = staged.slice(..).split_at(count * LONG_ENTRY);
        let mut end = table.len() as u32;
        table.into_chunks::<LONG_ENTRY>().0.write_iter(ranges.map(|(to, len)| {
            end += len;
            bytemuck::cast([end - len, to, len, 0].map(|bytes| bytes / 4))
        }));
        pack(packed);
        drop(staged);
        self.dispatch(gpu, Source::Host(&[]), target, count);
    }

    /// Memory whose bytes the next dispatch finds in the scratch buffer.
    fn stage(&mut self, gpu: &mut WgpuDevice, belt: &mut StagingBelt, len: usize) -> BufferViewMut {
        if self.scratch.size() < len as u64 {
            self.unbind();
            self.scratch = gpu.create(len.next_multiple_of(VEC4 as usize) as u64, STORAGE);
        }
        belt.write_buffer(gpu.encoder(), &self.scratch, 0, size(len))
    }

    fn dispatch(
        &mut self,
        gpu: &mut WgpuDevice,
        source: Source<'_>,
        target: &Buffer,
        groups: usize,
    ) {
        let source = match source {
            Source::Host(_) => &self.scratch,
            Source::Target => target,
            Source::Buffer(buffer) => buffer,
        };
        let found = self.bound.iter().position(|(from, to, _)| (from, to) == (source, target));
        let index = found.unwrap_or_else(|| {
            let entry = |binding, buffer| BindGroupEntry {
                binding,
                resource: Buffer::as_entire_binding(buffer),
            };
            let entries = [entry(0, &self.scratch), entry(2, target), entry(1, source)];
            let group = gpu.device.create_bind_group(&BindGroupDescriptor {
                label: None,
                layout: &self.pipeline.get_bind_group_layout(0),
                // The layout of a copy within the target lacks the source's binding.
                entries: &entries[..2 + usize::from(source != target)],
            });
            self.bound.push((source.clone(), target.clone(), group));
            self.bound.len() - 1
        });
        let mut pass = gpu.encoder().begin_compute_pass(&Default::default());
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.bound[index].2, &[]);
        pass.dispatch_workgroups(groups as u32, 1, 1);
    }
}
