// For the example `scene`: counts the columns that the wave has turned golden. A column is six floats, and the
// last three are its colour.

@group(0) @binding(0) var<storage, read> columns: array<f32>;
@group(0) @binding(1) var<storage, read_write> count: atomic<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    let red = 6u * id.x + 3u;
    if red < arrayLength(&columns) && columns[red] > 0.93 && columns[red + 2u] < 0.3 {
        atomicAdd(&count, 1u);
    }
}
