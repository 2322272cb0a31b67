//! The loader thread. Its `Uploader` has its own staging and its own submits, so no frame waits for it.

use std::ops::Range;
use std::sync::mpsc::Sender;

use vkbuf::{Buffer, Submission, Uploader};

use crate::Result;
use crate::source::Source;

/// A range of the pool, which frames must leave alone until `upload` has completed.
pub(crate) struct Asset {
    pub(crate) number: usize,
    pub(crate) range: Range<u64>,
    pub(crate) upload: Submission,
}

/// Sends each asset on as soon as it is submitted. It stops early if the frame loop has.
pub(crate) fn load(
    mut uploader: Uploader,
    source: &Source,
    pool: &Buffer,
    assets: &Sender<Asset>,
) -> Result {
    for (number, range) in source.assets().enumerate() {
        // The file is read straight into staging memory. At the budget, this waits for earlier uploads.
        let mut view = uploader.write_buffer_with(pool, range.start, range.end - range.start)?;
        source.read(range.start, &mut view)?;
        view.finish()?;
        if assets.send(Asset { number, range, upload: uploader.flush()? }).is_err() {
            break;
        }
    }
    Ok(())
}
