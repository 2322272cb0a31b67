//! The loader: it writes one asset after another, each to a buffer of its own or to a range of a pool.
//!
//! It keeps a fixed number of assets alive, and each new one takes the place of the oldest. A plain write
//! goes out with the next frame, and an uploader's as soon as it is whole.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ash::vk;
use vkbuf::{Buffer, Device, Location, SharedBuffer, Uploader, UploaderOptions};

use super::feeds::share;
use super::renderer::ASSET_STRIDE;
use crate::player::compare;
use crate::sides::{create_buffer, uploader_queue};

/// Assets come from one source, through a window that moves by a cache line for each and comes back
/// after this many. It is a prime, so that an asset differs from the one whose place it takes.
const WINDOWS: usize = 61;

pub(super) struct Loader {
    device: Device,
    source: Vec<u8>,
    size: usize,
    /// How many places there are for assets, and how many assets have been loaded.
    places: usize,
    loaded: usize,
    target: Target,
}

enum Target {
    Buffers(Vec<Option<Buffer>>),
    /// The pool starts with an asset that stays, for the frames to read. The places follow it.
    Pool(SharedBuffer, Box<Uploader>),
}

/// The bytes that a loader wrote, and the time until the last had arrived.
#[derive(Clone, Copy, Default)]
pub(super) struct Loaded {
    pub(super) bytes: usize,
    pub(super) time: Duration,
}

impl Loader {
    /// It keeps `alive` bytes of assets of `size` bytes, and writes them with the queue.
    pub(super) fn of_buffers(device: &Device, size: usize, alive: usize) -> Result<Self> {
        let places = alive / size;
        // A dropped buffer may still be in flight, and each takes up to an eighth more than its size.
        device.reserve(Location::Device, (alive + size) as u64 / 8 * 9)?;
        Ok(Self::new(device, size, places, Target::Buffers(vec![None; places])))
    }

    /// It has a shared pool of `alive` bytes, and writes assets of `size` bytes with an uploader.
    pub(super) fn of_pool(device: &Device, size: usize, alive: usize) -> Result<Self> {
        let (pool, queue) = (create_buffer(device, alive as u64)?, device.queue());
        let uploader = device.create_uploader(UploaderOptions::new())?;
        let target = Target::Pool(share(&pool)?, Box::new(uploader));
        let loader = Self::new(device, size, alive / size - 1, target);
        queue.write_buffer(&pool, 0, loader.lasting_asset())?;
        queue.flush()?.wait()?;
        Ok(loader)
    }

    fn new(device: &Device, size: usize, places: usize, target: Target) -> Self {
        let mut source = vec![0; size + WINDOWS * 64];
        fastrand::Rng::with_seed(5).fill(&mut source);
        Self { device: device.clone(), source, size, places, loaded: 0, target }
    }

    /// The range of the pool from which frames read a word for each of their `items`, and those words. No
    /// upload touches it.
    pub(super) fn read_by_frames(
        &self,
        items: usize,
    ) -> Option<(vk::DescriptorBufferInfo, Vec<u32>)> {
        let Target::Pool(pool, _) = &self.target else { return None };
        let bytes = &self.lasting_asset()[..items * ASSET_STRIDE];
        let words = bytes.chunks(ASSET_STRIDE).map(|at| bytemuck::pod_read_unaligned(&at[..4]));
        Some((pool.raw().descriptor().range(bytes.len() as u64), words.collect()))
    }

    /// It has a window that no other asset has.
    fn lasting_asset(&self) -> &[u8] {
        &self.source[WINDOWS * 64..]
    }

    /// The uploader's queue in words, if there is an uploader.
    pub(super) fn setup(&self) -> Option<String> {
        let Target::Pool(..) = self.target else { return None };
        Some(uploader_queue(&self.device))
    }

    /// After this many assets, each that follows replaces another.
    pub(super) fn places(&self) -> usize {
        self.places
    }

    /// Loads one asset, and more until `is_enough` of their number, and waits for them.
    pub(super) fn run(&mut self, is_enough: impl Fn(usize) -> bool) -> Result<Loaded> {
        let (start, first) = (Instant::now(), self.loaded);
        while self.loaded == first || !is_enough(self.loaded - first) {
            self.load()?;
        }
        match &mut self.target {
            Target::Buffers(_) => self.device.queue().flush()?.wait()?,
            Target::Pool(_, uploader) => uploader.flush()?.wait()?,
        }
        Ok(Loaded { bytes: (self.loaded - first) * self.size, time: start.elapsed() })
    }

    fn load(&mut self) -> Result<()> {
        let (place, bytes) =
            (self.loaded % self.places, asset(&self.source, self.loaded, self.size));
        self.loaded += 1;
        match &mut self.target {
            Target::Buffers(buffers) => {
                buffers[place] = None;
                let buffer = buffers[place].insert(create_buffer(&self.device, self.size as u64)?);
                self.device.queue().write_buffer(buffer, 0, bytes)?;
            }
            Target::Pool(pool, uploader) => {
                uploader.write_buffer(pool.buffer(), pool_offset(place, self.size), bytes)?;
                uploader.flush()?;
            }
        }
        Ok(())
    }

    /// Checks every byte of the assets that are alive.
    pub(super) fn verify(&self) -> Result<()> {
        let (queue, mut found) = (self.device.queue(), vec![0; self.size]);
        for number in self.loaded.saturating_sub(self.places)..self.loaded {
            let place = number % self.places;
            let (buffer, offset) = match &self.target {
                Target::Buffers(buffers) => (buffers[place].as_ref().context("no buffer")?, 0),
                Target::Pool(pool, _) => (pool.buffer(), pool_offset(place, self.size)),
            };
            queue.read_buffer_into(buffer, offset, &mut found)?;
            compare(&found, asset(&self.source, number, self.size), 0)
                .with_context(|| format!("the loader left wrong bytes in asset {number}"))?;
        }
        if let Target::Pool(pool, _) = &self.target {
            queue.read_buffer_into(pool.buffer(), 0, &mut found)?;
            compare(&found, self.lasting_asset(), 0)
                .context("the loader changed the asset that frames read")?;
        }
        Ok(())
    }
}

fn asset(source: &[u8], number: usize, size: usize) -> &[u8] {
    &source[number % WINDOWS * 64..][..size]
}

fn pool_offset(place: usize, size: usize) -> u64 {
    ((place + 1) * size) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device() -> Device {
        Device::new(vkbuf::DeviceOptions::new().transfer_queue(true)).unwrap()
    }

    #[test]
    fn an_asset_that_was_never_written_over_an_older_one_is_caught() {
        for new in [Loader::of_buffers, Loader::of_pool] {
            let mut loader = new(&device(), 4096, 4 * 4096).unwrap();
            assert_eq!(loader.run(|assets| assets == 6).unwrap().bytes, 6 * 4096);
            loader.verify().unwrap();
            loader.loaded += 1;
            assert!(loader.verify().unwrap_err().to_string().ends_with("bytes in asset 6"));
        }
    }

    #[test]
    fn a_write_to_the_asset_that_frames_read_is_caught() {
        let loader = Loader::of_pool(&device(), 4096, 4 * 4096).unwrap();
        let Target::Pool(pool, _) = &loader.target else { unreachable!() };
        loader.device.queue().write_buffer(pool.buffer(), 4092, &[0u32]).unwrap();
        assert!(loader.verify().unwrap_err().to_string().ends_with("that frames read"));
    }
}
