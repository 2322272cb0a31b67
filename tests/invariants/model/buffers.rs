//! Steps that create, end and share buffers.

use ash::vk;
use vkbuf::{
    Buffer, BufferDescriptor, BufferOptions, BufferUsages as Usages, ErrorKind, Location, MapMode,
    MapState,
};

use super::mapping::Mapping;
use super::{Handle, Model, SLOTS, Shadow, require, valid};
use crate::common::{EngineBuffer, READBACK, RW, UPLOAD};
use crate::support::{GENERAL, assert_bytes, sample};

const KNOWN_USAGES: u32 = 0x3ff;

fn legal(usage: Usages) -> bool {
    let only = |map, others: Usages| !usage.contains(map) || others.contains(usage);
    (1..=KNOWN_USAGES).contains(&usage.bits())
        && only(Usages::MAP_READ, READBACK)
        && only(Usages::MAP_WRITE, UPLOAD)
}

impl Model<'_> {
    pub(super) fn create(&mut self) {
        let first = self.rng.usize(..SLOTS);
        let spent =
            |slot: &usize| self.slots[*slot].as_ref().is_none_or(|h| self.shadows[h.id].destroyed);
        let slot = (first..SLOTS).chain(0..first).find(spent).unwrap_or(first);

        if self.rarely(4) {
            let old = self.create_in_pool().and_then(|new| self.slots[slot].replace(new));
            return self.let_go(old);
        }
        let usage = match self.rng.u8(..20) {
            0 => Usages::from_bits_retain(self.rng.u32(..0x500) >> self.one_of(&[0, 7])),
            1..5 => READBACK,
            5..8 => UPLOAD,
            8..11 => RW,
            _ => GENERAL,
        };
        let limits = self.gpu.limits();
        // The largest are past the size that shares a slab.
        let largest = self.one_of(&[8, 64, 600, 600, 5000, 5000, 40_000, 300_000]);
        let size = match self.rng.u8(..40) {
            0 => self.one_of(&[limits.max_buffer_size + 4, u64::MAX - 3, u64::MAX]),
            1..8 => self.rng.u64(..=largest),
            _ => self.rng.u64(..=largest) & !3,
        };
        let way = self.rng.u8(..8);
        let mapped_at_creation = way == 0 || way == 1 && self.rarely(2);
        let descriptor = BufferDescriptor { label: None, size, usage, mapped_at_creation };
        let data =
            (way == 2 && size <= self.most_in_chunks()).then(|| sample(self.rng.u64(..), size));
        let locations =
            [Location::Device, Location::DeviceOrHost, Location::Host, Location::DeviceMapped];
        let location = if way == 3 { self.one_of(&locations) } else { Location::Device };
        let imported =
            (way == 4 && size <= 300_000 && self.rarely(2)).then(|| sample(self.rng.u64(..), size));
        let result = match data.or(imported) {
            Some(data) if imported.is_some() => self.import(usage, data),
            None if way == 3 => self.gpu.create_buffer_in(location, &descriptor),
            Some(data) => self.gpu.create_buffer_init(None, usage, data),
            // SAFETY: it asks for no extra usage.
            None if way == 1 => unsafe {
                let (options, family) = (BufferOptions::new(), self.gpu.raw().queue_family);
                let options = match self.rarely(2) {
                    true => options.dedicated(true),
                    false => options.other_queue_families(&[family]),
                };
                self.gpu.create_buffer_with(&descriptor, options)
            },
            None => self.gpu.create_buffer(&descriptor),
        };

        let mappable = size.is_multiple_of(4) && size <= limits.max_mapped_at_creation;
        let verdict = require(!mapped_at_creation || mappable, ErrorKind::Range)
            .and(valid(legal(usage) && size <= limits.max_buffer_size))
            .and(valid(
                imported.is_none() || !usage.intersects(Usages::MAP_READ | Usages::MAP_WRITE),
            ));
        let (id, data) = (self.shadows.len(), data.or(imported));
        let call = format_args!("#{id} = create({descriptor:?}, {location:?}, way {way})");
        let Some(buffer) = self.judge(call, result, verdict) else { return };
        self.shadows.push(Shadow {
            mapping: mapped_at_creation.then(|| Mapping::new(0..size, MapMode::Write, None)),
            has_pointer: matches!(location, Location::Host | Location::DeviceMapped),
            ..Shadow::new(data.map_or_else(|| vec![0; size as usize], <[u8]>::to_vec), usage)
        });
        let old = self.slots[slot].replace(Handle { id, buffer });
        self.let_go(old);
    }

    /// Its `VkBuffer` has storage usage only if it needs that.
    fn import(&mut self, usage: Usages, data: &[u8]) -> vkbuf::Result<Buffer> {
        let mut all = vk::BufferUsageFlags::from_raw(0x1f3);
        if !usage.contains(Usages::STORAGE) {
            all &= !vk::BufferUsageFlags::STORAGE_BUFFER;
        }
        self.heal();
        EngineBuffer::new(self.gpu, all, data).import(self.gpu, usage)
    }

    pub(super) fn drop_buffer(&mut self) {
        let old = self.slots[self.rng.usize(..SLOTS)].take();
        self.let_go(old);
    }

    /// Drops a handle. Comparing every time would leave no buffer to be dropped while it is busy.
    fn let_go(&mut self, handle: Option<Handle>) {
        let Some(handle) = handle else { return };
        if self.rarely(3) {
            self.compare(&handle);
        }
        self.note(format_args!("drop(#{})", handle.id));
    }

    pub(super) fn destroy(&mut self) {
        let Some(Handle { id, buffer }) = self.suitable(|_| true) else { return };
        self.note(format_args!("destroy(#{id})"));
        buffer.destroy();
        self.shadows[id].destroyed = true;
        self.end_mapping(id);
    }

    pub(super) fn inspect(&mut self) {
        let Some(handle) = self.suitable(|_| true) else { return };
        let (shadow, buffer) = (&self.shadows[handle.id], &handle.buffer);
        assert_eq!((buffer.size(), buffer.usage()), (shadow.size(), shadow.usage));
        assert_eq!(buffer.map_state() == MapState::Unmapped, shadow.mapping.is_none());
        assert!(buffer.raw().offset.is_multiple_of(shadow.alignment));
        self.compare(&handle);
    }

    /// Compares all of a buffer, if it can be read.
    pub(super) fn compare(&mut self, Handle { id, buffer }: &Handle) {
        let shadow = &self.shadows[*id];
        let mappable = shadow.allows(Usages::MAP_READ) && shadow.size().is_multiple_of(4);
        if shadow.available() && (mappable || shadow.allows(Usages::COPY_SRC)) {
            self.note(format_args!("compare(#{id})"));
            self.heal();
            assert_bytes(&self.gpu.read(buffer), &shadow.bytes);
        }
    }
}
