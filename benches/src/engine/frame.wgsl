// One of a frame's eight dispatches. The first threads each read an item of the frame's data, and fold
// it into a checksum that lasts from frame to frame. Then every thread spins, to take up time.

struct Parameters {
    // In bytes: the first item, or if `stride` is 0, a table of the items' offsets.
    base: u32,
    stride: u32,
    items: u32,
    // The distance in words between the words of `assets` that are read, or 0 to read none.
    asset_stride: u32,
    loops: u32,
    // How many of the first items are also added to `tally`.
    tallied: u32,
}

var<immediate> parameters: Parameters;
@group(0) @binding(0) var<storage, read> data: array<vec4u>;
@group(0) @binding(1) var<storage, read> assets: array<u32>;
// A checksum for each item, and then a word for each thread.
@group(0) @binding(2) var<storage, read_write> state: array<u32>;
// It is cleared before the frame, and read back after it.
@group(0) @binding(3) var<storage, read_write> tally: array<u32>;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var digest = 0u;
    if id.x < parameters.items {
        var offset = parameters.base + id.x * parameters.stride;
        if parameters.stride == 0u {
            offset = data[parameters.base / 16u + id.x / 4u][id.x % 4u];
        }
        for (var i = 0u; i < 4u; i++) {
            let words = data[offset / 16u + i];
            digest = (((digest * 31u + words.x) * 31u + words.y) * 31u + words.z) * 31u + words.w;
        }
        if parameters.asset_stride != 0u {
            digest += assets[id.x * parameters.asset_stride];
        }
        let checksum = state[id.x];
        state[id.x] = ((checksum << 5u) | (checksum >> 27u)) + digest;
        if id.x < parameters.tallied {
            tally[id.x] += digest;
        }
    }

    var spun = state[parameters.items + id.x] + digest + id.x;
    for (var i = 0u; i < parameters.loops; i++) {
        spun = (spun ^ (spun >> 15u)) * 747796405u + i;
    }
    state[parameters.items + id.x] = spun;
}
