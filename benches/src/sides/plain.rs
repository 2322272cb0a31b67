//! Plain Vulkan, written for these scripts alone, with no validation, tracking, locks or shader.
//!
//! Every buffer is a range of one `VkBuffer`. A small write is a memcpy into it where that is safe,
//! and otherwise `vkCmdUpdateBuffer`. Large writes and all reads pass through staging in chunks.

use std::collections::VecDeque;
use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use ash::vk::{self, MemoryPropertyFlags as Memory};
use rayon::prelude::*;

use super::{Backend, CHUNK, covering, on_threads, pick, read_in_chunks};
use crate::adapter::Adapter;
use crate::bare::Bare;
use crate::memory::{Block, HOST, MAPPED, Mapping};
use crate::script::{Script, Span, THREADS, TRANSIENT_SIZE, Transfer, Writes};

/// The most that `vkCmdUpdateBuffer` takes.
const MAX_SMALL: usize = 65_536;
const CHUNKS: usize = 6;
const LONG_WRITES_IN_A_JOB: usize = 16;

pub(crate) struct Plain {
    vulkan: Bare,
    arena: Block,
    /// Each buffer's offset in the arena, and then the end of the last.
    starts: Vec<u64>,
    shared: bool,
    /// The offsets that transient buffers take and give back.
    vacant: Vec<u64>,
    taken: Vec<u64>,
    staging: vk::Buffer,
    staging_mapping: Mapping,
    /// The submit that last uses each chunk of staging.
    chunk_uses: [u64; CHUNKS],
    /// The chunks that hold reads which are not yet collected.
    reads: VecDeque<usize>,
}

impl Plain {
    pub(crate) fn new(adapter: &Adapter, script: &Script) -> Result<Self> {
        let mut vulkan = Bare::new(adapter)?;
        let mut starts = vec![0];
        let mut end = 0;
        for &size in &script.sizes {
            end += u64::from(size);
            starts.push(end);
        }
        let vacant = Vec::from_iter((0..100).map(|i| end + i * u64::from(TRANSIENT_SIZE)));
        end += vacant.len() as u64 * u64::from(TRANSIENT_SIZE);
        let arena = vulkan.heaps.allocate(end, &[MAPPED, Memory::DEVICE_LOCAL])?;
        let staging = vulkan.heaps.allocate((CHUNK * CHUNKS) as u64, &HOST)?;
        Ok(Self {
            vulkan,
            arena,
            starts,
            shared: script.shared,
            vacant,
            taken: Vec::new(),
            staging: staging.buffer,
            staging_mapping: staging.mapping.context("staging is not mapped")?,
            chunk_uses: [0; CHUNKS],
            reads: VecDeque::new(),
        })
    }

    #[inline]
    fn at(&self, span: Span) -> u64 {
        self.starts[span.buffer] + u64::from(span.offset)
    }

    /// The arena's memory, if the host may write it now.
    fn direct(&self) -> Option<Mapping> {
        self.arena.mapping.filter(|_| !self.shared && self.vulkan.is_idle())
    }

    /// Waits for a chunk of staging, and marks it as used by the next submit.
    fn take_chunk(&mut self) -> Result<usize> {
        let free = (0..CHUNKS).filter(|chunk| !self.reads.contains(chunk));
        let soonest = free.min_by_key(|&chunk| self.chunk_uses[chunk].max(self.vulkan.finished));
        let chunk = soonest.context("reads hold all of staging")?;
        self.vulkan.wait(self.chunk_uses[chunk])?;
        self.chunk_uses[chunk] = self.vulkan.submitted + 1;
        Ok(chunk)
    }

    fn record_copy(
        &mut self,
        from: vk::Buffer,
        to: vk::Buffer,
        regions: &[vk::BufferCopy],
    ) -> Result<()> {
        let commands = self.vulkan.commands()?;
        // SAFETY: a script's ranges lie in their buffers, and those of one step do not overlap.
        unsafe { self.vulkan.device.cmd_copy_buffer(commands, from, to, regions) };
        Ok(())
    }

    fn record_writes<'a>(
        &mut self,
        writes: impl Iterator<Item = &'a Transfer>,
        data: &[u8],
    ) -> Result<()> {
        let mut commands = self.vulkan.commands()?;
        for write in writes {
            let (offset, bytes) = (self.at(write.to), write.bytes(data));
            if is_small(write) {
                let device = &self.vulkan.device;
                // SAFETY: the span is whole words, lies in the arena and is short enough.
                unsafe { device.cmd_update_buffer(commands, self.arena.buffer, offset, bytes) };
            } else {
                self.write_staged(offset, bytes)?;
                commands = self.vulkan.commands()?;
            }
        }
        Ok(())
    }

    /// Waits for the oldest read, which is of `len` bytes.
    fn next_read(&mut self, len: usize) -> Result<&[u8]> {
        let chunk = self.reads.pop_front().context("no read is pending")?;
        self.vulkan.wait(self.chunk_uses[chunk])?;
        // SAFETY: the copy into the chunk has finished, and the borrow keeps the chunk from reuse.
        Ok(unsafe { self.staging_mapping.bytes((chunk * CHUNK) as u64, len) })
    }

    /// Each chunk is submitted while the next is copied.
    fn write_staged(&mut self, start: u64, data: &[u8]) -> Result<()> {
        for (dst_offset, bytes) in (start..).step_by(CHUNK).zip(data.chunks(CHUNK)) {
            if dst_offset != start {
                self.vulkan.submit()?;
            }
            let src_offset = (self.take_chunk()? * CHUNK) as u64;
            // SAFETY: the chunk is ours until the next submit.
            copy_on_all_cores(bytes, unsafe {
                self.staging_mapping.bytes(src_offset, bytes.len())
            });
            let region = vk::BufferCopy { src_offset, dst_offset, size: bytes.len() as u64 };
            self.record_copy(self.staging, self.arena.buffer, &[region])?;
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `arena` came from `direct`, and no other thread writes these spans.
    unsafe fn write_directly(&self, arena: Mapping, writes: &[Transfer], data: &[u8]) {
        for write in writes {
            let bytes = write.bytes(data);
            // SAFETY: a script's spans lie in their buffers, and the rest is the caller's contract.
            copy_on_all_cores(bytes, unsafe { arena.bytes(self.at(write.to), bytes.len()) });
        }
    }
}

fn is_small(write: &Transfer) -> bool {
    write.to.len as usize <= MAX_SMALL
}

#[inline]
fn copy_on_all_cores(from: &[u8], to: &mut [u8]) {
    const PIECE: usize = 256 << 10;
    if from.len() <= PIECE {
        to.copy_from_slice(from);
    } else {
        let pieces = to.par_chunks_mut(PIECE).zip(from.par_chunks(PIECE));
        pieces.for_each(|(to, from)| to.copy_from_slice(from));
    }
}

impl Backend for Plain {
    fn write(&mut self, writes: &Writes, data: &[u8]) -> Result<()> {
        // A GPU fetches a large write across the bus faster than the host can push it.
        let suits_memcpy = self.vulkan.is_cpu || writes.first().is_some_and(is_small);
        if let Some(arena) = self.direct().filter(|_| suits_memcpy) {
            // SAFETY: long writes do not overlap, and any other list has one thread.
            let write = |writes: &[Transfer]| unsafe { self.write_directly(arena, writes, data) };
            if writes.are_long {
                writes.par_chunks(LONG_WRITES_IN_A_JOB).for_each(write);
            } else {
                write(writes);
            }
            return Ok(());
        }
        // Two commands with no barrier between them may run in either order.
        match writes.winners() {
            Some(all) => {
                self.record_writes(all.filter_map(|(write, wins)| wins.then_some(write)), data)
            }
            None => self.record_writes(writes.iter(), data),
        }
    }

    fn write_on_threads(&mut self, lists: &[Writes; THREADS], data: &[u8]) -> Result<()> {
        let Some(arena) = self.direct() else {
            return lists.iter().try_for_each(|writes| self.write(writes, data));
        };
        // SAFETY: each list goes to a buffer of its own.
        on_threads(|thread| unsafe { self.write_directly(arena, &lists[thread], data) });
        Ok(())
    }

    fn copy(&mut self, source: usize, copies: &[Transfer]) -> Result<()> {
        let regions = Vec::from_iter(copies.iter().map(|copy| vk::BufferCopy {
            src_offset: self.starts[source] + u64::from(copy.from),
            dst_offset: self.at(copy.to),
            size: copy.to.len.into(),
        }));
        self.record_copy(self.arena.buffer, self.arena.buffer, &regions)
    }

    fn clear(&mut self, spans: &[Span]) -> Result<()> {
        let commands = self.vulkan.commands()?;
        for &span in spans {
            let (device, arena) = (&self.vulkan.device, self.arena.buffer);
            // SAFETY: the span is whole words, and lies in the arena.
            unsafe { device.cmd_fill_buffer(commands, arena, self.at(span), span.len.into(), 0) };
        }
        Ok(())
    }

    /// The new buffer takes the old one's range, so only the zeroing is left to do.
    fn renew(&mut self, buffer: usize) -> Result<()> {
        let (start, end) = (self.starts[buffer], self.starts[buffer + 1]);
        let Some(arena) = self.direct() else {
            return self.clear(&[Span::new(buffer, 0, (end - start) as u32)]);
        };
        // SAFETY: the range is the buffer's, and the device is idle.
        unsafe { arena.bytes(start, (end - start) as usize) }.fill(0);
        Ok(())
    }

    fn create_and_drop(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            self.taken.push(black_box(self.vacant.pop().context("the arena is full")?));
        }
        self.vacant.extend(self.taken.drain(..).map(black_box));
        Ok(())
    }

    fn submit(&mut self) -> Result<()> {
        self.vulkan.submit()
    }

    fn wait(&mut self) -> Result<()> {
        self.vulkan.wait(self.vulkan.submitted)
    }

    fn read(&mut self, span: Span, output: &mut [u8]) -> Result<()> {
        read_in_chunks(self, span, output)
    }

    /// One region, gaps and all, costs less than one for each record.
    fn read_many(&mut self, spans: &[Span], output: &mut [u8]) -> Result<()> {
        let range = covering(spans);
        ensure!(range.len as usize <= CHUNK, "the records span more than a chunk");
        self.submit_and_read(range)?;
        pick(spans, range, self.next_read(range.len as usize)?, output);
        Ok(())
    }

    fn submit_and_read(&mut self, span: Span) -> Result<()> {
        let chunk = self.take_chunk()?;
        let (src_offset, dst_offset) = (self.at(span), (chunk * CHUNK) as u64);
        let region = vk::BufferCopy { src_offset, dst_offset, size: span.len.into() };
        self.record_copy(self.arena.buffer, self.staging, &[region])?;
        self.reads.push_back(chunk);
        self.vulkan.submit()
    }

    fn collect(&mut self, output: &mut [u8]) -> Result<()> {
        copy_on_all_cores(self.next_read(output.len())?, output);
        Ok(())
    }

    fn device_bytes(&self) -> u64 {
        self.vulkan.heaps.allocated_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::player::Player;
    use crate::script::Pool;
    use crate::workloads::Workload;

    /// On a device whose memory the host cannot map, every script takes this path.
    #[test]
    fn the_last_repeat_wins_where_writes_are_commands() {
        let script = Script { shared: true, ..Workload::WriteRepeats.script() };
        let (plain, pool) =
            (Plain::new(&Adapter::choose().unwrap(), &script), Pool::new([&script]));
        let mut player = Player::new(plain.unwrap(), &script, &pool).unwrap();
        player.round().unwrap();
        player.verify().unwrap();
    }
}
