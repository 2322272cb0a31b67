//! Where a script's buffers lie. A *bank* is one wgpu buffer: the first holds all the small buffers
//! end to end, and each large buffer has one of its own.

use std::ops::Range;

use super::{MIN_BATCH, RECORD};
use crate::script::{Script, Span, Step, Transfer};

const MAX_SMALL: u32 = 1 << 20;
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
    pub(super) fn new(script: &Script) -> Self {
        let mut bank_sizes = vec![0];
        let mut starts = Vec::new();
        for &size in &script.sizes {
            if size <= MAX_SMALL {
                starts.push(Place { bank: 0, offset: bank_sizes[0] });
                bank_sizes[0] += size.next_multiple_of(ALIGNMENT);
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

    /// The bank, and the range of it, in which the script's round writes batches of records.
    pub(super) fn scattered(&self, script: &Script) -> Option<(u32, Range<u32>)> {
        let records_of = |step: &Step| {
            let writes = Vec::from_iter(step.writes().copied());
            let mut rest = &writes[..];
            let runs = std::iter::from_fn(|| self.take_run(&mut rest));
            Vec::from_iter(runs.filter(Run::is_record).map(|run| run.start))
        };
        let records = script.round.iter().map(records_of).find(|list| list.len() >= MIN_BATCH)?;
        let offsets = || records.iter().map(|place| place.offset);
        Some((records[0].bank, offsets().min()?..offsets().max()? + RECORD as u32))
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
        let (layout, mut rest) = (Layout::new(&script), &writes[..]);
        std::iter::from_fn(|| layout.take_run(&mut rest)).map(|run| run.len).collect()
    }

    #[test]
    fn adjacent_writes_are_one_run_even_across_buffers() {
        assert_eq!(runs(Workload::WriteSequential), [640_000]);
        assert_eq!(runs(Workload::WriteScattered), [64; 10_000]);
        assert_eq!(runs(Workload::Frame)[2000..], [200 << 10, 4 << 20]);
    }

    #[test]
    fn only_many_lone_writes_count_as_scattered() {
        let scattered = |workload: Workload| {
            let script = workload.script();
            Layout::new(&script).scattered(&script)
        };
        assert_eq!(scattered(Workload::WriteManyBuffers), Some((0, 0..999 * 256 + 64)));
        assert_eq!(scattered(Workload::WriteFresh), Some((1, 0..9999 * 256 + 64)));
        assert_eq!([Workload::WriteSequential, Workload::WriteSubmit].map(scattered), [None, None]);
    }
}
