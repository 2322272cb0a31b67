//! wgpu call for call: each write, copy, clear or read of a script is one call of wgpu's.

use std::sync::Mutex;

use anyhow::Result;
use wgpu::util::StagingBelt;
use wgpu::{Buffer, BufferSize, CommandBuffer, CommandEncoder};

use super::wgpu_device::{STORAGE, WgpuDevice};
use super::{Backend, on_threads};
use crate::script::{Script, Span, THREADS, Transfer, Writes};

pub(crate) struct Wgpu {
    gpu: WgpuDevice,
    buffers: Vec<Buffer>,
    /// One for each thread, of which the first is the main thread's too. With none, writes go
    /// through the queue.
    belts: Vec<Mutex<StagingBelt>>,
    /// What the threads have recorded for the next submit.
    recorded: Vec<CommandBuffer>,
}

impl Wgpu {
    pub(crate) fn new(gpu: WgpuDevice, script: &Script, with_belt: bool) -> Self {
        // The belt's documentation asks for the largest chunk that is within one submit's data.
        let chunk_size = script.bytes_per_submit();
        let belt = |_| Mutex::new(StagingBelt::new(gpu.device.clone(), chunk_size));
        Self {
            buffers: script.sizes.iter().map(|&n| gpu.create(n.into(), STORAGE)).collect(),
            belts: (0..THREADS).filter(|_| with_belt).map(belt).collect(),
            recorded: Vec::new(),
            gpu,
        }
    }

    fn write_to_queue(&self, writes: &[Transfer], data: &[u8]) {
        for write in writes {
            let buffer = &self.buffers[write.to.buffer];
            self.gpu.queue.write_buffer(buffer, write.to.offset.into(), write.bytes(data));
        }
    }
}

fn write_to_belt(
    belt: &Mutex<StagingBelt>,
    encoder: &mut CommandEncoder,
    buffers: &[Buffer],
    writes: &[Transfer],
    data: &[u8],
) {
    let mut belt = belt.lock().expect("no writer has panicked");
    for write in writes {
        let size = BufferSize::new(write.to.len.into()).expect("no write is empty");
        belt.write_buffer(encoder, &buffers[write.to.buffer], write.to.offset.into(), size)
            .copy_from_slice(write.bytes(data));
    }
    belt.finish_and_recall_on_submit(encoder);
}

impl Backend for Wgpu {
    fn write(&mut self, writes: &Writes, data: &[u8]) -> Result<()> {
        match self.belts.first() {
            Some(belt) => write_to_belt(belt, self.gpu.encoder(), &self.buffers, writes, data),
            None => self.write_to_queue(writes, data),
        }
        Ok(())
    }

    fn write_on_threads(&mut self, lists: &[Writes; THREADS], data: &[u8]) -> Result<()> {
        if self.belts.is_empty() {
            on_threads(|thread| self.write_to_queue(&lists[thread], data));
        } else {
            // Most of an encoder's cost is in `finish`, so that runs on the threads too.
            self.recorded = on_threads(|thread| {
                let mut encoder = self.gpu.device.create_command_encoder(&Default::default());
                write_to_belt(
                    &self.belts[thread],
                    &mut encoder,
                    &self.buffers,
                    &lists[thread],
                    data,
                );
                encoder.finish()
            });
        }
        Ok(())
    }

    fn copy(&mut self, source: usize, copies: &[Transfer]) -> Result<()> {
        let encoder = self.gpu.encoder();
        for &Transfer { from, to: Span { buffer, offset, len } } in copies {
            let (source, target) = (&self.buffers[source], &self.buffers[buffer]);
            encoder.copy_buffer_to_buffer(
                source,
                from.into(),
                target,
                offset.into(),
                u64::from(len),
            );
        }
        Ok(())
    }

    fn clear(&mut self, spans: &[Span]) -> Result<()> {
        let encoder = self.gpu.encoder();
        for &Span { buffer, offset, len } in spans {
            encoder.clear_buffer(&self.buffers[buffer], offset.into(), Some(len.into()));
        }
        Ok(())
    }

    fn renew(&mut self, buffer: usize) -> Result<()> {
        let size = self.buffers.remove(buffer).size();
        self.buffers.insert(buffer, self.gpu.create(size, STORAGE));
        Ok(())
    }

    fn create_and_drop(&mut self, count: usize) -> Result<()> {
        self.gpu.create_and_drop(count);
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        self.gpu.submit(self.recorded.drain(..));
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.gpu.wait()
    }

    fn read(&mut self, span: Span, output: &mut [u8]) -> Result<()> {
        self.submit_and_read(span)?;
        self.collect(output)
    }

    /// All the reads share one readback buffer, and so one map.
    fn read_many(&mut self, spans: &[Span], output: &mut [u8]) -> Result<()> {
        self.gpu.submit_and_read_with(output.len() as u64, |encoder, readback| {
            let mut end = 0;
            for span in spans {
                let (source, len) = (&self.buffers[span.buffer], u64::from(span.len));
                encoder.copy_buffer_to_buffer(source, span.offset.into(), readback, end, len);
                end += len;
            }
        });
        self.collect(output)
    }

    fn submit_and_read(&mut self, span: Span) -> Result<()> {
        if !self.recorded.is_empty() {
            self.submit()?;
        }
        self.gpu.submit_and_read(&self.buffers[span.buffer], span.offset.into(), span.len.into());
        Ok(())
    }

    fn collect(&mut self, output: &mut [u8]) -> Result<()> {
        self.gpu.collect(|bytes| output.copy_from_slice(bytes))
    }

    fn device_bytes(&self) -> u64 {
        self.gpu.device_bytes()
    }
}
