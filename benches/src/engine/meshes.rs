//! The world of the scenario `defragment`: shared buffers of many sizes in one pool. Each frame replaces
//! some at random, which keeps making holes, and the subject's frames also call `defragment`.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ash::vk;
use vkbuf::{
    Buffer, BufferUsages, CommandBuffer, CommandEncoder, Device, Pool, PoolOptions, Queue,
    SharedBuffer, Step,
};

use super::data::Item;
use super::feeds::{Writes, share};
use super::pace::draw_for;
use super::renderer::{Feed, Placed, Renderer, Submitted};
use crate::player::compare;

const COUNT: usize = 10_000;
/// Each doubling between these sizes has as many meshes, so the mean is 143 KiB.
const SMALLEST: usize = 16 << 10;
const LARGEST: usize = 512 << 10;
const ALIGNMENT: usize = 16;
const BLOCK_SIZE: usize = 256 << 20;
/// What `defragment` may move in a frame.
const BUDGET: usize = 8 << 20;
/// How many meshes a frame replaces: the first of these at which `defragment` uses `ENOUGH` of
/// its budget.
const REPLACED: [usize; 4] = [16, 32, 64, 128];
const ENOUGH: f64 = 0.95;

pub(super) struct Meshes {
    device: Device,
    queue: Queue,
    pool: Pool,
    /// How many times smaller the count and all the sizes are than the constants say.
    shrink: usize,
    buffers: Vec<SharedBuffer>,
    /// Each mesh is a copy of the random bytes from this offset on. The GPU makes it, from `source`, so
    /// that the render thread has no long copy to make.
    starts: Vec<usize>,
    bytes: Vec<u8>,
    source: Buffer,
    random: fastrand::Rng,
    replaced: usize,
    pub(super) moved: Moved,
}

/// What `defragment` has moved so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Moved {
    pub(super) buffers: u64,
    pub(super) bytes: u64,
}

impl Meshes {
    pub(super) fn new(device: &Device, shrink: usize) -> Result<Self> {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let options = PoolOptions::new(usage).label("meshes");
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(11), vec![0; 2 * LARGEST]);
        random.fill(&mut bytes);
        let mut meshes = Self {
            device: device.clone(),
            queue: device.queue(),
            pool: device.create_pool(options.block_size((BLOCK_SIZE / shrink) as u64))?,
            buffers: Vec::new(),
            starts: Vec::new(),
            source: device.create_buffer_init(None, usage, &bytes)?,
            replaced: REPLACED[0],
            moved: Moved::default(),
            shrink,
            bytes,
            random,
        };
        let mut encoder = device.create_command_encoder(None);
        for _ in 0..COUNT / shrink {
            let (buffer, start) = meshes.create(&mut encoder)?;
            meshes.buffers.push(buffer);
            meshes.starts.push(start);
        }
        meshes.queue.submit([encoder.finish()?])?.wait()?;
        Ok(meshes)
    }

    /// A mesh of a random size, which the encoder fills, and where its bytes start.
    fn create(&mut self, encoder: &mut CommandEncoder) -> Result<(SharedBuffer, usize)> {
        let factor = ((LARGEST / SMALLEST) as f64).powf(self.random.f64());
        let size = ((SMALLEST / self.shrink) as f64 * factor) as usize;
        let size = size.next_multiple_of(ALIGNMENT) as u64;
        let start = self.random.usize(..LARGEST / ALIGNMENT) * ALIGNMENT;
        let buffer = self.pool.create_buffer(None, size, ALIGNMENT as u64)?;
        encoder.copy_buffer_to_buffer(&self.source, start as u64, &buffer, 0, Some(size))?;
        Ok((share(&buffer)?, start))
    }

    /// Replaces a frame's share of the meshes, and gives the commands that fill the new ones.
    fn replace(&mut self) -> Result<CommandBuffer> {
        let mut encoder = self.device.create_command_encoder(None);
        for _ in 0..self.replaced {
            let index = self.random.usize(..self.buffers.len());
            (self.buffers[index], self.starts[index]) = self.create(&mut encoder)?;
        }
        Ok(encoder.finish()?)
    }

    fn budget(&self) -> u64 {
        (BUDGET / self.shrink) as u64
    }

    fn defragment(&mut self) -> Result<()> {
        let budget = self.budget();
        for index in self.queue.defragment(self.buffers.iter_mut(), budget)? {
            self.moved.buffers += 1;
            // An engine would take the mesh's new place from here.
            self.moved.bytes += self.buffers[index].raw().size;
        }
        Ok(())
    }

    pub(super) fn setup(&self) -> String {
        format!("{} of {} buffers replaced a frame", self.replaced, self.buffers.len())
    }

    /// Checks every byte of every mesh, and that there was something to check.
    pub(super) fn verify(&self) -> Result<()> {
        let mut found = vec![0; LARGEST];
        for (index, (mesh, &start)) in self.buffers.iter().zip(&self.starts).enumerate() {
            let found = &mut found[..mesh.buffer().size() as usize];
            self.queue.read_buffer_into(mesh.buffer(), 0, found)?;
            compare(found, &self.bytes[start..][..found.len()], 0)
                .with_context(|| format!("wrong bytes in mesh {index}"))?;
        }
        ensure!(self.moved.buffers > 0, "defragment moved nothing");
        Ok(())
    }
}

/// The streaming scenarios' frames, with the meshes' changes in the same submit. Both sides have the
/// same meshes.
pub(super) struct Churn {
    meshes: Rc<RefCell<Meshes>>,
    defragments: bool,
    writes: Writes,
    fills: Option<CommandBuffer>,
}

impl Churn {
    pub(super) fn new(meshes: &Rc<RefCell<Meshes>>, writes: Writes, defragments: bool) -> Self {
        Self { meshes: Rc::clone(meshes), defragments, writes, fills: None }
    }

    /// Replaces more meshes a frame, until `defragment` finds enough to move or there is no higher
    /// setting. Each setting is tried for a `turn`, after half a turn in which older holes get used up.
    pub(super) fn calibrate(&mut self, renderer: &mut Renderer, turn: Duration) -> Result<()> {
        for replaced in REPLACED.into_iter().filter(|_| !turn.is_zero()) {
            self.meshes.borrow_mut().replaced = replaced;
            draw_for(renderer, self, turn / 2)?;
            let (frames, bytes) = (renderer.frames, self.meshes.borrow().moved.bytes);
            draw_for(renderer, self, turn)?;
            let meshes = self.meshes.borrow();
            let allowed = (renderer.frames - frames) as u64 * meshes.budget();
            if (meshes.moved.bytes - bytes) as f64 >= ENOUGH * allowed as f64 {
                break;
            }
        }
        Ok(())
    }
}

impl Feed for Churn {
    fn write(&mut self, slot: usize, items: &[Item]) -> Result<Placed> {
        let mut meshes = self.meshes.borrow_mut();
        if self.defragments {
            meshes.defragment()?;
        }
        self.fills = Some(meshes.replace()?);
        self.writes.write(slot, items)
    }

    unsafe fn submit(&mut self, batch: vk::SubmitInfo<'_>) -> Result<Submitted> {
        let (fills, batches) = (self.fills.take().context("the frame was not written")?, [batch]);
        let steps = [Step::Commands(fills), Step::Raw(&batches)];
        // SAFETY: the caller's contract, and the guards are held.
        Ok(unsafe { self.meshes.borrow().queue.submit_frame(steps, vk::Fence::null()) }?.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_moves_nothing_and_one_wrong_word_in_a_mesh_are_caught() {
        let device = Device::new(vkbuf::DeviceOptions::new()).unwrap();
        let meshes = Meshes::new(&device, 256).unwrap();
        assert_eq!(meshes.verify().unwrap_err().to_string(), "defragment moved nothing");
        let mesh = meshes.buffers[7].buffer();
        meshes.queue.write_buffer(mesh, mesh.size() - 4, &[0u32]).unwrap();
        assert_eq!(meshes.verify().unwrap_err().to_string(), "wrong bytes in mesh 7");
    }
}
