//! The scenarios: what vkbuf costs the frames of a plain ash engine. docs/benchmark.md describes
//! each in words.
//!
//! A `renderer` draws frames whose `data` comes through one of the `feeds` or in a `whole_frame`,
//! perhaps while a `loader` runs on another thread or `meshes` come and go. A scenario has two sides,
//! its subject and the reference that it is compared with. A `stage` sets them up on one device, in
//! `play` they take turns, and what they took becomes an `outcome`.

mod calibrate;
pub(crate) mod chart;
mod data;
mod feeds;
mod loader;
mod meshes;
mod outcome;
mod pace;
mod play;
mod renderer;
mod stage;
mod whole_frame;

use std::time::Duration;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(crate) use outcome::{Outcome, Times};
pub(crate) use play::{Job, Timing, play};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[value(rename_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub(crate) enum Scenario {
    EngineArena,
    EngineShared,
    EngineFrame,
    #[value(name = "stream_16m")]
    #[serde(rename = "stream_16m")]
    Stream16m,
    #[value(name = "stream_256m")]
    #[serde(rename = "stream_256m")]
    Stream256m,
    StreamStaged,
    StreamUploader,
    Defragment,
}

impl Scenario {
    /// The size of the loader's assets, if it has a loader.
    fn asset_size(self) -> Option<usize> {
        match self {
            Self::EngineArena | Self::EngineShared | Self::EngineFrame | Self::Defragment => None,
            Self::Stream256m => Some(256 << 20),
            _ => Some(16 << 20),
        }
    }

    /// How many items of 64 B a frame writes.
    fn items(self) -> usize {
        if self == Self::EngineShared { 4 } else { 2000 }
    }

    /// What the reference's frames are made to take.
    fn frame_time(self) -> Duration {
        let is_long = self.asset_size().is_some() || self == Self::Defragment;
        Duration::from_micros(if is_long { 750 } else { 55 })
    }

    /// What the subject and the reference are called in a table or a chart.
    pub(crate) fn sides(self) -> [&'static str; 2] {
        match self {
            Self::EngineArena | Self::EngineShared => ["vkbuf", "ring"],
            Self::EngineFrame => ["vkbuf", "by hand"],
            Self::Defragment => ["moves", "no moves"],
            _ => ["loader", "no loader"],
        }
    }
}
