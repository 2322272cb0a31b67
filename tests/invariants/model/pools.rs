//! Steps that place buffers in a pool, move them, and look at where they are.

use vkbuf::{Buffer, MemoryUse, PoolOptions};

use super::{Handle, Model, Shadow, valid};
use crate::support::GENERAL;

impl Model<'_> {
    pub(super) fn create_in_pool(&mut self) -> Option<Handle> {
        if self.pool.is_none() {
            let options = PoolOptions::new(GENERAL).block_size(self.one_of(&[1, 3000, 100_000]));
            self.pool = self.judge(
                format_args!("create_pool({options:?})"),
                self.gpu.create_pool(options.clone()),
                Ok(()),
            );
        }
        let (most, align) =
            (self.one_of(&[8, 600, 600, 5000]), self.one_of(&[0, 1, 3, 4, 16, 36, 36, 256]));
        let (id, size) = (self.shadows.len(), self.rng.u64(..=most));
        let result = self.pool.as_ref()?.create_buffer(None, size, align);
        let buffer = self.judge(
            format_args!("#{id} = create_in_pool({size}, {align})"),
            result,
            valid(align > 0),
        )?;
        assert!(buffer.raw().offset.is_multiple_of(align));
        self.shadows
            .push(Shadow { alignment: align, ..Shadow::new(vec![0; size as usize], GENERAL) });
        Some(Handle { id, buffer })
    }

    pub(super) fn defragment(&mut self) {
        let max_bytes = self.one_of(&[0, 1000, u64::MAX]);
        let before = Vec::from_iter(self.buffers().map(Buffer::raw));
        let result = self
            .gpu
            .queue
            .defragment(self.slots.iter_mut().flatten().map(|it| &mut it.buffer), max_bytes);
        let moved =
            self.judge(format_args!("defragment({max_bytes})"), result, Ok(())).unwrap_or_default();
        let handles = Vec::from_iter(self.slots.iter().flatten());
        assert_eq!(
            moved,
            Vec::from_iter((0..before.len()).filter(|&at| handles[at].buffer.raw() != before[at]))
        );
        assert!(
            moved.len() < 2 || moved.iter().map(|&at| before[at].size).sum::<u64>() <= max_bytes
        );
        for Handle { id, buffer } in moved.into_iter().map(|at| handles[at]) {
            let shadow = &self.shadows[*id];
            self.note(format_args!("#{id} has moved"));
            assert!(shadow.available() && !shadow.has_pointer && !self.is_shared(*id));
            assert!(buffer.raw().offset.is_multiple_of(shadow.alignment));
        }
        self.defragment_guards(max_bytes);
    }

    pub(super) fn check_memory_map(&mut self) {
        let map = self.gpu.memory_map();
        let buffers = map
            .allocations
            .iter()
            .flat_map(|it| &it.parts)
            .filter(|it| it.usage == MemoryUse::Buffer);
        let places = Vec::from_iter(buffers.map(|it| (it.handle, it.offset, it.size)));
        for Handle { id, buffer } in
            self.slots.iter().flatten().filter(|it| it.buffer.heap().is_some())
        {
            let raw = buffer.raw();
            assert!(
                self.shadows[*id].destroyed || places.contains(&(raw.handle, raw.offset, raw.size)),
                "#{id}"
            );
        }
    }
}
