//! The game thread. It runs the world ahead of the render thread, and records each frame's changes in an encoder
//! of their own. They take effect when that frame is submitted, and not before.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use vkbuf::{Buffer, CommandBuffer, Device};

use crate::common::Result;
use crate::world::{self, World};

/// How many frames the game thread has recorded beyond the one that is being drawn.
pub(crate) const FRAMES_AHEAD: usize = 2;

/// The render thread's end.
pub(crate) struct Game {
    ahead: VecDeque<CommandBuffer>,
    updates: Receiver<vkbuf::Result<CommandBuffer>>,
    thread: JoinHandle<()>,
}

impl Game {
    pub(crate) fn start(device: Device, mut world: World, columns: Buffer, count: Buffer) -> Self {
        let mut record = move |frame| {
            let (indices, moved): (Vec<_>, Vec<_>) = world.advance(world::seconds(frame)).unzip();
            let mut encoder = device.create_command_encoder(Some("updates"));
            encoder.clear_buffer(&count, 0, None)?;
            encoder.write_scattered(&columns, &indices, &moved)?;
            encoder.finish()
        };
        let (sender, updates) = mpsc::sync_channel(0);
        let thread =
            thread::spawn(move || _ = (0..).try_for_each(|frame| sender.send(record(frame))));
        Self { ahead: VecDeque::new(), updates, thread }
    }

    /// The next frame's changes.
    pub(crate) fn updates(&mut self) -> Result<CommandBuffer> {
        while self.ahead.len() <= FRAMES_AHEAD {
            self.ahead.push_back(self.updates.recv()??);
        }
        Ok(self.ahead.pop_front().expect("the loop has filled it"))
    }

    /// The changes that were never submitted are dropped, and have no effect.
    pub(crate) fn stop(self) {
        drop(self.updates);
        self.thread.join().expect("the game thread does not panic");
    }
}
