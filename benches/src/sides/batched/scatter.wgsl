// Moves records of 64 bytes. Each entry of the table is a source and a destination, counted in
// vec4u. The table fills its last workgroup by repeating an entry, so nothing checks for its end.

// How many invocations share a record: 1 or 4.
override WIDTH: u32;

@group(0) @binding(0) var<storage, read> table: array<vec2u>;
@group(0) @binding(1) var<storage, read> source: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> bank: array<vec4u>;

@compute @workgroup_size(64 * WIDTH)
fn from_source(@builtin(global_invocation_id) id: vec3u) {
    let entry = table[id.x / WIDTH] + id.x % WIDTH;
    bank[entry.y] = source[entry.x];
    if WIDTH == 1 {
        bank[entry.y + 1] = source[entry.x + 1];
        bank[entry.y + 2] = source[entry.x + 2];
        bank[entry.y + 3] = source[entry.x + 3];
    }
}

@compute @workgroup_size(64 * WIDTH)
fn within_bank(@builtin(global_invocation_id) id: vec3u) {
    let entry = table[id.x / WIDTH] + id.x % WIDTH;
    bank[entry.y] = bank[entry.x];
    if WIDTH == 1 {
        bank[entry.y + 1] = bank[entry.x + 1];
        bank[entry.y + 2] = bank[entry.x + 2];
        bank[entry.y + 3] = bank[entry.x + 3];
    }
}

// The same bindings, for writes of any number of words. An entry is a source, a destination and a
// length, counted in words, and it has a workgroup to itself.
@group(0) @binding(0) var<storage, read> long_table: array<vec4u>;
@group(0) @binding(1) var<storage, read> source_words: array<u32>;
@group(0) @binding(2) var<storage, read_write> bank_words: array<u32>;

@compute @workgroup_size(64 * WIDTH)
fn long_writes(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) first: u32) {
    let entry = long_table[group.x];
    for (var word = first; word < entry.z; word += 64 * WIDTH) {
        bank_words[entry.y + word] = source_words[entry.x + word];
    }
}
