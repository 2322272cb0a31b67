//! Which memory type each kind of block goes in. gpu-allocator's own presets do not serve: they
//! put readable memory in the BAR, and pass over cached memory that is not coherent.

/// Who uses a block most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// Buffers that cannot be mapped.
    Device,
    /// Mappable buffers, staging and tables.
    Host,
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

/// The types to try, best first. Device blocks never go to host memory, and go to a host-visible
/// type only if it spans the main heap or there is no other, so a small BAR stays the engine's.
pub(crate) fn choose_memory_types(
    types: &[MemoryType],
    home: Home,
    direct_writes: bool,
) -> Vec<MemoryType> {
    let mut chosen = types.to_vec();
    match home {
        Home::Device => {
            chosen.retain(|t| t.device_local);
            let main = chosen.iter().max_by_key(|t| (t.heap_size, !t.visible)).map(|t| t.heap);
            chosen.retain(|t| Some(t.heap) == main);
            let direct = |t: &MemoryType| direct_writes && t.visible && t.coherent;
            chosen.sort_by_key(|t| (!direct(t), t.visible, !t.cached));
        }
        Home::Host => {
            chosen.retain(|t| t.visible);
            chosen.sort_by_key(|t| (!t.cached, !t.coherent, t.device_local));
            let heap = chosen.first().map(|t| t.heap);
            chosen.retain(|t| Some(t.heap) == heap);
        }
    }
    chosen
}
