//! The data of each frame, and the checksums and tallies that `frame.wgsl` must have made of it.

use anyhow::{Result, bail, ensure};

/// A frame has this many dispatches, each of which depends on the one before.
pub(super) const DISPATCHES: usize = 8;

/// Frames take their items through a window that moves by one each frame, and comes back after this
/// many. So a frame that reads a neighbour's data gets every item wrong.
const WINDOWS: usize = 61;

/// What one push or write carries.
pub(super) type Item = [u32; 16];

/// What a frame reads back: for each of the first places, the sum of its dispatches' digests.
pub(super) type Tally = [u32; 64];

pub(super) struct Data {
    items: Vec<Item>,
    digests: Vec<u32>,
    /// The word of the loader's pool that is read with each item of a frame, or zeros.
    asset_words: Vec<u32>,
    /// For each item of a frame, the thread of the shader that reads it.
    pub(super) places: Vec<u32>,
    /// For each word of the tally, the item that goes into it. It is empty if frames keep no tally.
    pub(super) tallied: Vec<usize>,
    /// What the checksums are after the first `checked` frames.
    checksums: Vec<u32>,
    checked: usize,
}

impl Data {
    /// A frame has one item for each of `asset_words`.
    pub(super) fn new(asset_words: Vec<u32>) -> Self {
        let (mut random, count) = (fastrand::Rng::with_seed(3), asset_words.len());
        let items: Vec<Item> =
            (0..count + WINDOWS).map(|_| std::array::from_fn(|_| random.u32(..))).collect();
        let fold = |digest: u32, &word: &u32| digest.wrapping_mul(31).wrapping_add(word);
        let digests = items.iter().map(|item| item.iter().fold(0, fold)).collect();
        let (places, tallied) = ((0..count as u32).collect(), Vec::new());
        Self { items, digests, asset_words, places, tallied, checksums: vec![0; count], checked: 0 }
    }

    /// A frame's items go to their places in a random order, and it keeps a tally.
    pub(super) fn scattered(count: usize) -> Self {
        let (places, mut tallied) = (shuffled(count), Vec::from_iter(0..count));
        tallied.sort_by_key(|&item| places[item]);
        tallied.truncate(size_of::<Tally>() / 4);
        Self { places, tallied, ..Self::new(vec![0; count]) }
    }

    pub(super) fn items(&self, frame: usize) -> &[Item] {
        &self.items[frame % WINDOWS..][..self.checksums.len()]
    }

    /// Compares the device's checksums, after `frames` frames in all, with those of the right data.
    pub(super) fn verify(&mut self, frames: usize, found: &[u32]) -> Result<()> {
        for frame in self.checked..frames {
            for _ in 0..DISPATCHES {
                let read = self.digests[frame % WINDOWS..].iter().zip(&self.asset_words);
                for (checksum, (&digest, &asset)) in self.checksums.iter_mut().zip(read) {
                    *checksum = checksum.rotate_left(5).wrapping_add(digest).wrapping_add(asset);
                }
            }
        }
        self.checked = frames;
        let found = self.places.iter().map(|&place| found[place as usize]);
        match found.zip(&self.checksums).position(|(found, &right)| found != right) {
            Some(item) => bail!("a frame read wrong bytes as item {item}"),
            None => Ok(()),
        }
    }

    /// A tally is wrong if its clear was late or missing, or if its read was early or late.
    pub(super) fn verify_tally(&self, frame: usize, found: &Tally) -> Result<()> {
        let digests = &self.digests[frame % WINDOWS..];
        let right = self.tallied.iter().map(|&item| digests[item].wrapping_mul(DISPATCHES as u32));
        ensure!(right.eq(*found), "frame {frame} read back a wrong tally");
        Ok(())
    }
}

/// The numbers below `count`, in a random order that is the same in every run.
pub(super) fn shuffled(count: usize) -> Vec<u32> {
    let mut order = Vec::from_iter(0..count as u32);
    fastrand::Rng::with_seed(4).shuffle(&mut order);
    order
}
