//! Where it depends on the device which way of batching is the faster, both play.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::script::{Script, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Variant {
    /// A shader moves each piece.
    Scatter,
    /// The whole range crosses the bus, gaps and all, and the CPU moves each record.
    Gather,
    /// Each long write is a copy command.
    Copies,
}

impl Variant {
    /// `None` if the script has one way only.
    pub(in crate::sides) fn all_for(script: &Script) -> Option<[Self; 2]> {
        if script.write_lists().any(|writes| writes.are_long) {
            return Some([Self::Scatter, Self::Copies]);
        }
        let reads_many = script.round.iter().any(|step| matches!(step, Step::ReadMany(_)));
        let layout = Layout::new(script, wgpu::Limits::defaults().max_storage_buffer_binding_size);
        (reads_many || layout.scattered(script).is_some()).then_some([Self::Scatter, Self::Gather])
    }
}
