//! The loader: it writes one asset after another, each to a buffer of its own.
//!
//! It keeps a fixed number of assets alive, and each new one takes the place of the oldest. A plain write
//! goes out with the next frame.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use vkbuf::{Buffer, Device, Location};

use crate::player::compare;
use crate::sides::create_buffer;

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
    buffers: Vec<Option<Buffer>>,
}

/// The bytes that a loader wrote, and the time until the last had arrived.
#[derive(Clone, Copy, Default)]
pub(super) struct Loaded {
    pub(super) bytes: usize,
    pub(super) time: Duration,
}

impl Loader {
    /// It keeps `alive` bytes of assets of `size` bytes.
    pub(super) fn new(device: &Device, size: usize, alive: usize) -> Result<Self> {
        let mut source = vec![0; size + WINDOWS * 64];
        fastrand::Rng::with_seed(5).fill(&mut source);
        let places = alive / size;
        // A dropped buffer may still be in flight, and each takes up to an eighth more than its size.
        device.reserve(Location::Device, (alive + size) as u64 / 8 * 9)?;
        Ok(Self {
            device: device.clone(),
            source,
            size,
            places,
            loaded: 0,
            buffers: vec![None; places],
        })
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
        self.device.queue().flush()?.wait()?;
        Ok(Loaded { bytes: (self.loaded - first) * self.size, time: start.elapsed() })
    }

    fn load(&mut self) -> Result<()> {
        let (place, bytes) =
            (self.loaded % self.places, asset(&self.source, self.loaded, self.size));
        self.loaded += 1;
        self.buffers[place] = None;
        let buffer = self.buffers[place].insert(create_buffer(&self.device, self.size as u64)?);
        Ok(self.device.queue().write_buffer(buffer, 0, bytes)?)
    }

    /// Checks every byte of the assets that are alive.
    pub(super) fn verify(&self) -> Result<()> {
        let mut found = vec![0; self.size];
        for number in self.loaded.saturating_sub(self.places)..self.loaded {
            let place = number % self.places;
            let buffer = self.buffers[place].as_ref().context("no buffer")?;
            self.device.queue().read_buffer_into(buffer, 0, &mut found)?;
            compare(&found, asset(&self.source, number, self.size), 0)
                .with_context(|| format!("the loader left wrong bytes in asset {number}"))?;
        }
        Ok(())
    }
}

fn asset(source: &[u8], number: usize, size: usize) -> &[u8] {
    &source[number % WINDOWS * 64..][..size]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_asset_that_was_never_written_over_an_older_one_is_caught() {
        let device = Device::new(vkbuf::DeviceOptions::new()).unwrap();
        let mut loader = Loader::new(&device, 4096, 4 * 4096).unwrap();
        assert_eq!(loader.run(|assets| assets == 6).unwrap().bytes, 6 * 4096);
        loader.verify().unwrap();
        loader.loaded += 1;
        assert!(loader.verify().unwrap_err().to_string().ends_with("bytes in asset 6"));
    }
}
