// Moves records of 64 bytes. Each entry of the table is a source and a destination, counted in
// vec4u. The table fills its last workgroup by repeating an entry, so nothing checks for its end.

// How many invocations share a record: 1 or 4.
override WIDTH: u32;

@group(0) @binding(0) var<storage, read> table: array<vec2u>;
@group(0) @binding(1) var<storage, read> scratch: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> bank: array<vec4u>;

@compute @workgroup_size(64 * WIDTH)
fn from_scratch(@builtin(global_invocation_id) id: vec3u) {
    let entry = table[id.x / WIDTH] + id.x % WIDTH;
    bank[entry.y] = scratch[entry.x];
    if WIDTH == 1 {
        bank[entry.y + 1] = scratch[entry.x + 1];
        bank[entry.y + 2] = scratch[entry.x + 2];
        bank[entry.y + 3] = scratch[entry.x + 3];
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
