//! Many writes to one buffer, collected under no lock and given their place in order all at once.

use std::fmt;

use super::Supply;
use crate::engine::write_list::WriteList;
use crate::engine::{Buffer, May};
use crate::error::Outcome;
use crate::plan::Extent;
use crate::validate::{self, Argument, Unit, Writable};
use crate::vulkan::Hold;

pub(crate) struct Writer {
    list: WriteList,
    argument: Argument,
    writable: Writable,
    /// The addresses of the buffer.
    extent: Extent,
    hold: Hold,
    buffer: Buffer,
}

impl Writer {
    /// `argument` describes `buffer`. The commit checks the buffer's state again.
    pub(crate) fn new(buffer: &Buffer, argument: Argument) -> Outcome<Self> {
        let writable = validate::writable(argument)?;
        let mut list = WriteList::default();
        list.records = buffer.take_spare_records()?;
        let hold = buffer.core.gpu.hold("a BufferWriter", buffer.label())?;
        Ok(Self {
            list,
            argument,
            writable,
            extent: buffer.region.extent,
            hold,
            buffer: buffer.clone(),
        })
    }

    pub(crate) fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The usual write: valid, short, and with room at hand. It declines any other, having written nothing.
    #[inline(always)]
    pub(crate) fn write_simply(&mut self, offset: u64, data: &[u8]) -> bool {
        let Some(span) = self.writable.span(offset, data.len() as u64, Unit::Word) else {
            return false;
        };
        // SAFETY: the hold keeps the device open.
        unsafe { self.list.push_short(self.extent.at(span), data) }
    }

    /// Writes all of `data` or none of it.
    pub(crate) fn write(&mut self, offset: u64, data: &[u8]) -> Outcome {
        self.buffer.core.gpu.check()?;
        let span = validate::write(self.argument, offset, data.len() as u64, Unit::Word)?;
        Supply { buffer: &self.buffer, may: May::Submit }.push(
            &mut self.list,
            self.extent.at(span),
            data,
        )
    }

    /// Gives the writes their place among the queue's.
    pub(crate) fn commit(mut self) -> Outcome {
        self.list.records.close();
        self.list.belt.flush(self.hold.live())?;
        Supply::remember(&self.buffer, self.list.records.totals().1);
        super::commit(&self.buffer, &mut self.list)?;
        self.buffer.keep_spare_records(&mut self.list.records);
        Ok(())
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} writes to {:?}", self.list.stats().writes, self.buffer)
    }
}
