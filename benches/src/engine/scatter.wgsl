// The hand-written frame's scatter. Four neighbouring threads move a record of 64 bytes.

var<immediate> count: u32;
// The records, and then a u32 for each: its place in `objects`, counted in records.
@group(0) @binding(0) var<storage, read> ring: array<vec4u>;
@group(0) @binding(1) var<storage, read_write> objects: array<vec4u>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let record = id.x / 4u;
    if record < count {
        let place = ring[count * 4u + record / 4u][record % 4u];
        objects[place * 4u + id.x % 4u] = ring[id.x];
    }
}
