// Carries out many small copies in one dispatch. The destinations are disjoint, and no word is
// both read and written, so the order of the entries does not matter.
//
// Everything counts in 4-byte words, from the start of its binding.

struct Shape {
    entries: u32,
    // `1 << shift` invocations share an entry, so that on a GPU their reads cross the bus as one.
    shift: u32,
    // If this is 0, an entry is a source, a destination and a length. Otherwise the records have this
    // length and lie packed from `packed_from` on, and an entry is a destination, or HIDDEN.
    packed_words: u32,
    packed_from: u32,
    // Whether all of those are multiples of 4 words.
    in_vectors: u32,
}

const HIDDEN = 0xffffffffu;

var<immediate> shape: Shape;
@group(0) @binding(0) var<storage, read> table: array<u32>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(1) var<storage, read> source_vectors: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> destination: array<u32>;
@group(0) @binding(2) var<storage, read_write> destination_vectors: array<vec4u>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let index = id.x >> shape.shift;
    if index >= shape.entries {
        return;
    }
    var first = shape.packed_from + index * shape.packed_words;
    var to: u32;
    var words = shape.packed_words;
    if words == 0u {
        first = table[3u * index];
        to = table[3u * index + 1u];
        words = table[3u * index + 2u];
    } else {
        to = table[index];
        words = select(words, 0u, to == HIDDEN);
    }

    let width = 1u << shape.shift;
    if shape.in_vectors != 0u {
        for (var at = id.x & (width - 1u); at < words / 4u; at += width) {
            destination_vectors[to / 4u + at] = source_vectors[first / 4u + at];
        }
    } else {
        for (var at = id.x & (width - 1u); at < words; at += width) {
            destination[to + at] = source[first + at];
        }
    }
}
