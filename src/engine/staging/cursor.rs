//! The staging memory that one lane has taken from the pool since the last flush, so that a short
//! write needs no lock but the lane's.

use std::sync::Arc;

use super::{Need, Pool};
use crate::plan::{Extent, Transfer};
use crate::vulkan::{Lease, Live};

/// A lane takes as much staging as it has taken since the last flush, or as it used before that one,
/// within these bounds. So it seldom needs the pool's lock, and its writes lie together.
const SHARE: (u64, u64) = (4 << 10, 256 << 10);

/// The longest write that may take the pool's reserve.
const SHORT_WRITE: u64 = 4 << 10;

#[derive(Default)]
pub(crate) struct Cursor {
    /// In order of use.
    pieces: Vec<Lease>,
    /// The index of the piece in use, and the rest of that piece.
    current: usize,
    room: Extent,
    /// The size of the pieces after the current one, and of all.
    later_bytes: u64,
    taken_bytes: u64,
    /// How much was used between the last two flushes that found any.
    usual_bytes: u64,
    /// How many records the lane may have pending before it must ask the pool again.
    max_records: usize,
}

impl Cursor {
    /// Whether [`write_words`](Self::write_words) can take `len` bytes, with `records` pending.
    #[inline(always)]
    pub(crate) fn has_words(&self, len: u64, records: usize) -> bool {
        self.room.len() >= len && self.room.start.is_multiple_of(4) && records < self.max_records
    }

    /// Copies `data`, which is not empty and fits the current piece, and returns its address.
    #[inline(always)]
    pub(crate) fn write_words(&mut self, data: &[u8], live: Live<'_>) -> u64 {
        let source = Extent::new(self.room.start, data.len() as u64);
        self.room.start = source.end;
        let mut bytes = self.pieces[self.current].bytes(source, live);
        bytes.prefetch_following();
        bytes.write_short(data);
        source.start
    }

    /// Makes sure of room for one write to `destination`, with `records` pending.
    pub(crate) fn reserve(
        &mut self,
        destination: Extent,
        records: usize,
        pool: &Arc<Pool>,
    ) -> Result<(), Need> {
        if records >= self.max_records {
            self.max_records = records + pool.grant_records()?;
        }
        // Aligning the source with the destination skips up to three bytes, in two pieces at most.
        let skipped = if (self.room.start | destination.start).is_multiple_of(4) { 0 } else { 6 };
        let missing =
            (destination.len() + skipped).saturating_sub(self.room.len() + self.later_bytes);
        if missing == 0 {
            return Ok(());
        }
        let share = if self.taken_bytes == 0 { self.usual_bytes } else { self.taken_bytes };
        let share = share.clamp(SHARE.0, SHARE.1).min(pool.block_size() / 4);
        let known = self.pieces.len();
        let need = if destination.len() <= SHORT_WRITE { Need::ShortWrite } else { Need::Bytes };
        pool.lend(need(missing), share, &mut self.pieces)?;
        for (index, extent) in self.pieces.iter().map(Lease::extent).enumerate().skip(known) {
            if index == 0 {
                self.room = extent;
            } else {
                self.later_bytes += extent.len();
            }
            self.taken_bytes += extent.len();
        }
        Ok(())
    }

    /// Copies `data` after a [`reserve`](Self::reserve), and gives `record` each part's transfer.
    pub(crate) fn write(
        &mut self,
        mut destination: Extent,
        mut data: &[u8],
        live: Live<'_>,
        mut record: impl FnMut(Transfer),
    ) {
        while !data.is_empty() {
            // Source and destination agree modulo 4, so whole words stay fit for the shader.
            self.room.take(destination.start.wrapping_sub(self.room.start) % 4);
            if self.room.is_empty() {
                self.current += 1;
                self.room = self.pieces[self.current].extent();
                self.later_bytes -= self.room.len();
                continue;
            }
            let (source, part);
            source = self.room.take(destination.len());
            (part, data) = data.split_at(source.len() as usize);
            self.pieces[self.current].bytes(source, live).write_short(part);
            record(Transfer { source: source.start, destination: destination.take(source.len()) });
        }
    }

    /// Gives up every piece, to the submit that carries the writes in them.
    pub(crate) fn drain(&mut self) -> impl Iterator<Item = Lease> {
        let used = self.taken_bytes - self.later_bytes - self.room.len();
        let usual_bytes = if used > 0 { used } else { self.usual_bytes };
        *self = Self { pieces: std::mem::take(&mut self.pieces), usual_bytes, ..Self::default() };
        self.pieces.drain(..)
    }
}
