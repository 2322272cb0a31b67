//! Where a script's buffers lie. A *bank* is one wgpu buffer: small buffers lie end to end in as few
//! as the shader can bind whole, and each large buffer has one of its own.

use std::ops::Range;

use super::{MIN_BATCH, RECORD};
use crate::script::{Script, Span, Step, Transfer, Writes};

pub(super) const MAX_SMALL: u32 = 1 << 20;
/// Gathering records takes the gaps between them too. It cannot win if that is more than this many
/// times their own bytes.
const MAX_GATHERED: usize = 16;
/// WebGPU's default for the offset of a binding, which a range must keep if it is to be of any use.
const ALIGNMENT: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) bank: u32,
    pub(super) offset: u32,
}

pub(super) struct Layout {
    pub(super) bank_sizes: Vec<u32>,
    /// Where each of the script's buffers starts.
    starts: Vec<Place>,
    sizes: Vec<u32>,
}

impl Layout {
    /// No bank of small buffers is longer than `max_binding`.
    pub(super) fn new(script: &Script, max_binding: u64) -> Self {
        let (mut bank_sizes, mut shared) = (vec![0], 0);
        let mut starts = Vec::new();
        for &size in &script.sizes {
            if size <= MAX_SMALL {
                let room = size.next_multiple_of(ALIGNMENT);
                if u64::from(bank_sizes[shared] + room) > max_binding {
                    shared = bank_sizes.len();
                    bank_sizes.push(0);
                }
                starts.push(Place { bank: shared as u32, offset: bank_sizes[shared] });
                bank_sizes[shared] += room;
            } else {
                starts.push(Place { bank: bank_sizes.len() as u32, offset: 0 });
                bank_sizes.push(size);
            }
        }
        Self { bank_sizes, starts, sizes: script.sizes.clone() }
    }

    pub(super) fn whole(&self, buffer: usize) -> Span {
        Span::new(buffer, 0, self.sizes[buffer])
    }

    #[inline]
    pub(super) fn at(&self, span: Span) -> Place {
        let start = self.starts[span.buffer];
        Place { offset: start.offset + span.offset, ..start }
    }

    /// Splits off the first run of writes of which each continues the one before.
    #[inline]
    pub(super) fn take_run<'a>(&self, writes: &mut &'a [Transfer]) -> Option<Run<'a>> {
        let first = writes.first()?.to;
        let (start, mut len, mut count) = (self.at(first), first.len, 1);
        while let Some(next) = writes.get(count)
            && self.at(next.to) == (Place { offset: start.offset + len, ..start })
        {
            (len, count) = (len + next.to.len, count + 1);
        }
        Some(Run { start, len, writes: writes.split_off(..count)? })
    }

    /// The bank, and the range of it, in which the script's round writes batches of records, if
    /// those lie close enough to be gathered.
    pub(super) fn scattered(&self, script: &Script) -> Option<(u32, Range<u32>)> {
        let records_of = |step: &Step| {
            let writes = Vec::from_iter(step.writes().copied());
            if step.write_lists().iter().any(Writes::has_repeats) {
                return Vec::from_iter(writes.iter().map(|write| self.at(write.to)));
            }
            let mut rest = &writes[..];
            let runs = std::iter::from_fn(|| self.take_run(&mut rest));
            Vec::from_iter(runs.filter(Run::is_record).map(|run| run.start))
        };
        let records = script.round.iter().map(records_of).find(|list| list.len() >= MIN_BATCH)?;
        let offsets = || records.iter().map(|place| place.offset);
        let (bank, range) = (records[0].bank, offsets().min()?..offsets().max()? + RECORD as u32);
        let is_close = range.len() <= MAX_GATHERED * records.len() * RECORD;
        (is_close && records.iter().all(|place| place.bank == bank)).then_some((bank, range))
    }
}

/// Writes that are adjacent in a bank.
pub(super) struct Run<'a> {
    pub(super) start: Place,
    pub(super) len: u32,
    pub(super) writes: &'a [Transfer],
}

impl Run<'_> {
    /// Whether it is one write that the shader could carry out.
    #[inline]
    pub(super) fn is_record(&self) -> bool {
        self.writes.len() == 1 && is_record(self.len, self.start.offset)
    }
}

/// The shader moves whole `vec4u`s.
#[inline]
pub(super) fn is_record(len: u32, offset: u32) -> bool {
    len as usize == RECORD && offset.is_multiple_of(16)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workloads::Workload;

    fn runs(workload: Workload) -> Vec<u32> {
        let script = workload.script();
        let writes = Vec::from_iter(script.round[0].writes().copied());
        let (layout, mut rest) = (Layout::new(&script, u64::MAX), &writes[..]);
        std::iter::from_fn(|| layout.take_run(&mut rest)).map(|run| run.len).collect()
    }

    #[test]
    fn adjacent_writes_are_one_run_even_across_buffers() {
        assert_eq!(runs(Workload::WriteSequential), [640_000]);
        assert_eq!(runs(Workload::WriteScattered), [64; 10_000]);
        assert_eq!(runs(Workload::Frame)[2000..], [200 << 10, 4 << 20]);
    }

    #[test]
    fn only_many_lone_writes_that_lie_close_count_as_scattered() {
        let scattered = |workload: Workload| {
            let script = workload.script();
            Layout::new(&script, u64::MAX).scattered(&script)
        };
        assert_eq!(scattered(Workload::WriteManyBuffers), Some((0, 0..999 * 256 + 64)));
        assert_eq!(scattered(Workload::WriteFresh), Some((1, 0..9999 * 256 + 64)));
        assert_eq!([Workload::WriteSequential, Workload::WriteSubmit].map(scattered), [None, None]);
        assert_eq!(scattered(Workload::WriteSpread), None);
    }

    #[test]
    fn small_buffers_fill_as_few_banks_as_can_be_bound() {
        let script = Workload::WriteSpread.script();
        let banks = |limit| Layout::new(&script, limit).bank_sizes;
        assert_eq!(banks(2 << 30), [2000 * 204_800]);
        assert_eq!(banks(128 << 20), [655, 655, 655, 35].map(|buffers| buffers * 204_800));
    }
}
