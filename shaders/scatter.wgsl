// Carries out many small copies in one dispatch. The destinations are disjoint, and no word is
// both read and written, so the order of the entries does not matter.

// All three fields count 4-byte words, from the start of the binding.
struct Entry {
    source: u32,
    destination: u32,
    words: u32,
}

@group(0) @binding(0) var<storage, read> table: array<Entry>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;

fn copy(invocation: u32, shift: u32) {
    let index = invocation >> shift;
    if index >= arrayLength(&table) {
        return;
    }
    let entry = table[index];
    let width = 1u << shift;
    for (var word = invocation & (width - 1u); word < entry.words; word += width) {
        destination[entry.destination + word] = source[entry.source + word];
    }
}

// On a GPU, sixteen invocations share an entry, so that their reads cross the bus as one.
@compute @workgroup_size(64)
fn width_16(@builtin(global_invocation_id) id: vec3<u32>) {
    copy(id.x, 4u);
}

@compute @workgroup_size(64)
fn width_1(@builtin(global_invocation_id) id: vec3<u32>) {
    copy(id.x, 0u);
}
