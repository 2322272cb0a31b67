//! Steps of an engine beside vkbuf: sharing buffers, filling an arena, and submitting for itself.

use ash::vk::{self, AccessFlags2 as Access};
use vkbuf::{
    Arena, ArenaFrame, ArenaOptions, BufferUsages as Usages, ErrorKind, Location, RawBuffer,
    ShareOptions, SharedBuffer,
};

use super::{Handle, Model, Shadow, require, valid};
use crate::engine::{HOST, READ_WRITE};
use crate::support::{assert_bytes, sample};

const ARENA_BUDGET: u64 = 16 << 10;

pub(super) struct Guard {
    id: usize,
    shared: SharedBuffer,
    /// The engine has declared that it may write.
    writes: bool,
}

type Pushed = (RawBuffer, &'static [u8]);

/// What one command buffer of the engine's does.
pub(super) struct EngineWork {
    from: Option<usize>,
    to: usize,
    pushed: Option<Pushed>,
    range: std::ops::Range<u64>,
    offset: u64,
    value: u32,
}

pub(super) struct Frames {
    arena: Arena,
    /// What the open frame holds.
    open: Vec<Pushed>,
    /// Frames that have ended, and that the engine has not finished submitting.
    ended: Vec<(ArenaFrame, Vec<Pushed>)>,
}

impl Model<'_> {
    pub(super) fn is_shared(&self, id: usize) -> bool {
        self.guards.iter().any(|guard| guard.id == id)
    }

    pub(super) fn share(&mut self) {
        let Some(Handle { id, buffer }) = self.own(Shadow::available) else { return };
        let (read, write) = (Access::TRANSFER_READ, Access::TRANSFER_WRITE);
        let access = self.one_of(&[None, None, Some(read), Some(read | write), Some(read | write)]);
        let shadow = &self.shadows[id];
        let allowed = access.is_none_or(|access| {
            let writable = shadow.usage.intersects(Usages::COPY_DST | Usages::QUERY_RESOLVE);
            shadow.allows(Usages::COPY_SRC) && (writable || access == read)
        });
        let options = access.map(|access| ShareOptions::new(vk::PipelineStageFlags2::COPY, access));
        // SAFETY: `run_engine` keeps to the declared access.
        let result = options.map_or_else(|| buffer.share(), |it| unsafe { buffer.share_with(it) });
        let verdict = valid(shadow.available() && allowed);
        let shared = self.judge(format_args!("share(#{id}, {access:?})"), result, verdict);
        self.guards.extend(shared.map(|shared| Guard { id, shared, writes: access != Some(read) }));
    }

    pub(super) fn unshare(&mut self) {
        let Some(index) = self.index(self.guards.len()) else { return };
        if self.rarely(3) {
            let (semaphore, value) = self.end_of_the_engines_work();
            self.note(format_args!("used_until(#{})", self.guards[index].id));
            // SAFETY: as for the release below.
            return unsafe { self.guards[index].shared.used_until(semaphore, value) };
        }
        let Guard { id, shared, .. } = self.guards.remove(index);
        self.note(format_args!("unshare(#{id})"));
        if self.rarely(2) {
            let (semaphore, value) = self.end_of_the_engines_work();
            // SAFETY: the value follows the engine's work and a barrier to the host, and the semaphore
            // outlives a last flush.
            unsafe { shared.release_after(semaphore, value) };
        }
    }

    /// Only a guard whose buffer has left its slot has the last handle.
    pub(super) fn defragment_guards(&mut self, max_bytes: u64) {
        let result =
            self.gpu.queue.defragment(self.guards.iter_mut().map(|it| &mut it.shared), max_bytes);
        for at in self.judge(format_args!("defragment(guards)"), result, Ok(())).unwrap_or_default()
        {
            let Guard { id, ref shared, .. } = self.guards[at];
            self.compare(&Handle { id, buffer: shared.buffer().clone() });
        }
    }

    /// A value of vkbuf's timeline or of the engine's, which is submitted.
    fn end_of_the_engines_work(&mut self) -> (vk::Semaphore, u64) {
        self.heal();
        let engine = &self.engine;
        let commands = engine.record(|commands| engine.barrier(commands, READ_WRITE, HOST));
        let point = match self.submit_for_the_engine(commands) {
            Some(point) if self.rarely(2) => point,
            _ => self.gpu.raw().lock.with(|| self.engine.signal()),
        };
        self.note(format_args!("after {point:?}"));
        point
    }

    /// Submits in one of the three ways that there are. Two of them give a value of vkbuf's timeline.
    fn submit_for_the_engine(
        &mut self,
        commands: vk::CommandBuffer,
    ) -> Option<(vk::Semaphore, u64)> {
        let (queue, fence, commands) = (&self.gpu.queue, vk::Fence::null(), [commands]);
        let infos = [vk::CommandBufferSubmitInfo::default().command_buffer(commands[0])];
        let has_second = self.gpu.raw().features.contains(vkbuf::RawFeatures::SYNCHRONIZATION_2);
        // SAFETY: the commands use shared buffers and frames that the model still holds.
        let (name, result) = unsafe {
            match self.rng.u8(..3) {
                0 => ("flush", queue.flush()),
                1 if has_second => {
                    let batch = vk::SubmitInfo2::default().command_buffer_infos(&infos);
                    ("submit_raw2", queue.submit_raw2(&[batch], fence))
                }
                _ => {
                    let batch = vk::SubmitInfo::default().command_buffers(&commands);
                    ("submit_raw", queue.submit_raw(&[batch], fence))
                }
            }
        };
        let done = self.judge(format_args!("{name}()"), result, Ok(()))?;
        if name == "flush" {
            self.gpu.raw().lock.with(|| self.engine.submit_recorded(commands[0]));
            return None;
        }
        let point = (done.semaphore(), done.value());
        self.submissions.push(done);
        Some(point)
    }

    /// The engine writes a shared buffer: a fill, or a copy from another or from an arena. It records a
    /// barrier only against its own work, and it may use a destroyed buffer.
    pub(super) fn run_engine(&mut self) {
        if let Some((commands, work)) = self.record_for_the_engine() {
            self.submit_for_the_engine(commands);
            self.play_engine(work);
        }
    }

    /// The command buffer must be the engine's next on the queue.
    pub(super) fn record_for_the_engine(&mut self) -> Option<(vk::CommandBuffer, EngineWork)> {
        let (from, to) = (self.index(self.guards.len())?, self.index(self.guards.len())?);
        let may_write = self.guards[to].writes;
        let [(mut from, mut source), (to, target)] =
            [from, to].map(|at| (Some(self.guards[at].id), self.guards[at].shared.raw()));
        let (to, pushed) = (to.unwrap(), self.pushed_data());
        if let Some((raw, _)) = pushed {
            (from, source) = (None, raw);
        }
        let range = self.fitting(0..target.size, source.size.min(4000), (4, 4));
        let len = range.end - range.start;
        let unmapped = |id: usize| self.shadows[id].mapping.is_none() && !self.is_viewed(id);
        let writable = self.shadows[to].usage.intersects(Usages::COPY_DST | Usages::STORAGE);
        if len == 0 || !from.is_none_or(unmapped) || !unmapped(to) || !writable || !may_write {
            return None;
        }
        self.heal();

        let needs_barrier = self.engine_used.iter().any(|&id| Some(id) == from || id == to);
        if needs_barrier {
            self.engine_used.clear();
        }
        self.engine_used.extend(from.into_iter().chain([to]));
        let (value, offset) = (self.rng.u32(..), self.rng.u64(..=source.size - len));
        self.note(format_args!("the engine writes #{to} at {range:?}, from {from:?} at {offset}"));
        let engine = &self.engine;
        let commands = engine.record(|commands| {
            if needs_barrier {
                engine.barrier(commands, READ_WRITE, READ_WRITE);
            }
            let at = target.offset + range.start;
            if from == Some(to) {
                engine.fill(commands, target.handle, at, len, value);
            } else {
                let region = [source.offset + offset, at, len];
                engine.copy(commands, source.handle, target.handle, &[region]);
            }
        });
        Some((commands, EngineWork { from, to, pushed, range, offset, value }))
    }

    pub(super) fn play_engine(
        &mut self,
        EngineWork { from, to, pushed, range, offset, value }: EngineWork,
    ) {
        let len = range.end - range.start;
        let bytes = match (from, pushed) {
            (_, Some((_, data))) => data[offset as usize..][..len as usize].to_vec(),
            (Some(from), _) if from != to => self.shadows[from].at(offset, len).to_vec(),
            _ => value.to_ne_bytes().repeat(len as usize / 4),
        };
        self.shadows[to].at(range.start, len).copy_from_slice(&bytes);
    }

    /// Reads and writes a shared buffer through its pointer, with the GPU idle.
    pub(super) fn use_host_pointer(&mut self) {
        for index in 0..self.guards.len() {
            let Guard { id, ref shared, .. } = self.guards[index];
            let (pointer, size) = (shared.host_pointer(), shared.raw().size);
            assert_eq!(pointer.is_some(), self.shadows[id].has_pointer);
            let Some(pointer) = pointer.filter(|_| self.shadows[id].available()) else { continue };
            self.note(format_args!("the host uses the pointer of #{id}"));
            self.end_of_the_engines_work();
            self.gpu.raw().lock.with(|| self.engine.wait_idle());
            // SAFETY: the guard lives, the buffer has no view, and the queue is idle.
            let bytes = unsafe { std::slice::from_raw_parts_mut(pointer.as_ptr(), size as usize) };
            assert_bytes(bytes, &self.shadows[id].bytes);
            let data = sample(self.rng.u64(..), size.min(100));
            bytes[..data.len()].copy_from_slice(data);
            self.shadows[id].at(0, data.len() as u64).copy_from_slice(data);
        }
    }

    /// Sometimes, part of a frame that has ended.
    fn pushed_data(&mut self) -> Option<Pushed> {
        let frame = self.index(self.frames.as_ref()?.ended.len()).filter(|_| !self.rarely(3))?;
        let index = self.index(self.frames.as_ref()?.ended[frame].1.len())?;
        Some(self.frames.as_ref()?.ended[frame].1[index])
    }

    pub(super) fn use_arena(&mut self) {
        let Some(mut frames) = self.frames.take().or_else(|| self.create_arena()) else { return };
        match self.rng.u8(..40) {
            0 => return self.note(format_args!("drop(arena)")),
            1..10 => {
                self.note(format_args!("end_frame()"));
                frames.ended.push((frames.arena.end_frame(), std::mem::take(&mut frames.open)));
            }
            10..18 => self.recycle(&mut frames),
            _ => self.push(&mut frames),
        }
        self.frames = Some(frames);
    }

    fn create_arena(&mut self) -> Option<Frames> {
        let location = self.one_of(&[Location::Host, Location::DeviceMapped, Location::Device]);
        let block_size = self.one_of(&[0, 1, 4096, 4096, u64::MAX]);
        let options = ArenaOptions::new().location(location).block_size(block_size);
        let result = self.gpu.create_arena(options.budget(ARENA_BUDGET));
        let verdict = valid(location != Location::Device && block_size > 0);
        let arena =
            self.judge(format_args!("create_arena({location:?}, {block_size})"), result, verdict)?;
        Some(Frames { arena, open: Vec::new(), ended: Vec::new() })
    }

    fn push(&mut self, frames: &mut Frames) {
        let size = self.one_of(&[0, 4, 64, 64, 300, 300, 3000, 3000, ARENA_BUDGET + 1]);
        let (data, align) =
            (sample(self.rng.u64(..), size), self.one_of(&[0, 1, 12, 16, 16, 1000]));
        let result = match align {
            16 => frames.arena.push(data),
            _ => frames.arena.alloc(size, align).and_then(|mut slice| {
                let (head, tail) = data.split_at(data.len() / 3);
                slice.write(head.len() as u64, tail)?;
                slice.write(0, head).map(|()| slice.raw())
            }),
        };
        let mut verdict = valid(align > 0).and(require(size <= ARENA_BUDGET, ErrorKind::Operation));
        // Whether there is room depends on how the frames that are out lie in the blocks.
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            verdict = verdict.and(Err(ErrorKind::WouldBlock));
        }
        if let Some(raw) = self.judge(format_args!("push({size} bytes, {align})"), result, verdict)
        {
            assert!(raw.size == size && raw.offset.is_multiple_of(align), "{raw:?}");
            frames.open.push((raw, data));
        }
    }

    fn recycle(&mut self, frames: &mut Frames) {
        let Some(index) = self.index(frames.ended.len()) else { return };
        let (frame, _) = frames.ended.remove(index);
        self.note(format_args!("recycle(frame {index})"));
        match self.rng.u8(..8) {
            0 => drop(frame),
            1 => {
                self.heal();
                self.gpu.raw().lock.with(|| self.engine.wait_idle());
                frames.arena.recycle(frame);
            }
            _ => {
                let (semaphore, value) = self.end_of_the_engines_work();
                // SAFETY: as in `unshare`.
                unsafe { frames.arena.recycle_after(frame, semaphore, value) };
            }
        }
    }
}
