// For the example `compute`: element i becomes i² + 1, which is never 0.

@group(0) @binding(0) var<storage, read_write> values: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < arrayLength(&values) {
        values[id.x] = id.x * id.x + 1u;
    }
}
