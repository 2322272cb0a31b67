//! Which memory type each kind of block goes in. gpu-allocator's own presets do not serve: they
//! put readable memory in the BAR, and pass over cached memory that is not coherent.

use std::collections::HashSet;

use crate::flags::Location;

/// The kind of memory that a block is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Home {
    At(Location),
    /// For mappable buffers, staging and tables: cached if possible, and perhaps not coherent.
    Mappable,
}

impl Home {
    pub(crate) const ALL: [Self; 5] = [
        Self::Mappable,
        Self::At(Location::Device),
        Self::At(Location::DeviceOrHost),
        Self::At(Location::Host),
        Self::At(Location::DeviceMapped),
    ];

    /// Its place in [`ALL`](Self::ALL).
    #[inline]
    pub(crate) fn index(self) -> usize {
        if let Self::At(location) = self { location as usize + 1 } else { 0 }
    }

    /// Whether it is sure to be host-visible and coherent.
    pub(crate) fn is_coherent(self) -> bool {
        matches!(self, Self::At(Location::Host | Location::DeviceMapped))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct MemoryType {
    pub(crate) index: u32,
    pub(crate) device_local: bool,
    pub(crate) visible: bool,
    pub(crate) coherent: bool,
    pub(crate) cached: bool,
    pub(crate) heap: u32,
    pub(crate) heap_size: u64,
}

/// The types to try, best first. `unified` says that all heaps are the same physical memory.
///
/// A device block goes to a host-visible type only if that spans the main heap or there is no other,
/// so a small BAR stays the engine's.
pub(crate) fn choose_memory_types(
    types: &[MemoryType],
    home: Home,
    direct_writes: bool,
    unified: bool,
) -> Vec<MemoryType> {
    let those = |wanted: &dyn Fn(&MemoryType) -> bool, rank: &dyn Fn(&MemoryType) -> [bool; 3]| {
        let mut chosen = Vec::from_iter(types.iter().copied().filter(wanted));
        chosen.sort_by_key(rank);
        chosen
    };
    let coherent = |t: &MemoryType| t.visible && t.coherent;
    let for_device = |t: &MemoryType| [!(direct_writes && coherent(t)), t.visible, !t.cached];
    let for_host = |t: &MemoryType| [!t.cached, !t.coherent, t.device_local];
    let local = types.iter().filter(|t| t.device_local);
    let main_heap = local.max_by_key(|t| (t.heap_size, !t.visible)).map(|t| t.heap);
    let device = those(&|t| t.device_local && Some(t.heap) == main_heap, &for_device);
    // A discrete card's BAR is no overflow for system memory.
    let host = |wanted: &dyn Fn(&MemoryType) -> bool| {
        let mut chosen = those(wanted, &for_host);
        let heap = chosen.first().map(|t| t.heap);
        chosen.retain(|t| unified || Some(t.heap) == heap);
        chosen
    };
    let mut chosen = match home {
        Home::Mappable => host(&|t| t.visible),
        Home::At(Location::Host) => host(&coherent),
        Home::At(Location::DeviceMapped) => {
            [those(&|t| t.device_local && coherent(t), &for_host), host(&coherent)].concat()
        }
        Home::At(Location::Device) if !unified => device,
        Home::At(Location::Device | Location::DeviceOrHost) => {
            [device, those(&|t| (unified || !t.device_local) && t.visible, &for_host)].concat()
        }
    };
    let mut seen = HashSet::new();
    chosen.retain(|t| seen.insert(t.index));
    chosen
}
