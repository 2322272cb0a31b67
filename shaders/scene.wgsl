// For the example `scene`: each instance is a square column. Positions have y up; naga turns that into
// Vulkan's y down.

// The matrix is stored by rows, so it multiplies from the right.
@group(0) @binding(0) var<uniform> camera: mat4x4<f32>;
// Red is the bevel on a face, and green is the sunlight over the whole sea.
@group(0) @binding(1) var patterns: texture_2d<f32>;
@group(0) @binding(2) var bilinear: sampler;

const RADIUS = 40.0;
const BOTTOM = -4.0;

struct Varyings {
    @builtin(position) position: vec4<f32>,
    @location(0) colour: vec3<f32>,
    @location(1) on_face: vec2<f32>,
    @location(2) on_sea: vec2<f32>,
}

@vertex
fn vertex(
    @builtin(vertex_index) index: u32,
    @location(0) top: vec3<f32>,
    @location(1) colour: vec3<f32>,
) -> Varyings {
    // Six vertices make a face. Face 0 is the top, and the other four are the sides.
    let face = index / 6u;
    let corner = vec2<f32>((vec2(0x32u, 0x2cu) >> vec2(index % 6u)) & vec2(1u));
    var place = top + vec3(corner.x - 0.5, 0.0, corner.y - 0.5);
    var on_face = corner;
    var light = vec3(1.0);
    if face > 0u {
        let odd = f32(face & 1u);
        let outward = vec2(odd, 1.0 - odd) * select(-1.0, 1.0, face > 2u);
        let ground = top.xz + outward * 0.5 + outward.yx * (corner.x - 0.5);
        place = vec3(ground.x, mix(top.y, BOTTOM, corner.y), ground.y);
        on_face.y = top.y - place.y;
        let sunny = 0.5 + 0.5 * dot(outward, vec2(-0.8, 0.6));
        light = mix(vec3(0.16, 0.19, 0.3), vec3(0.72, 0.62, 0.5), sunny) * (1.0 - 0.8 * corner.y);
    }
    let on_sea = place.xz / (2.0 * RADIUS) + 0.5;
    return Varyings(vec4(place, 1.0) * camera, colour * light, on_face, on_sea);
}

@fragment
fn fragment(varyings: Varyings) -> @location(0) vec4<f32> {
    let bevel = textureSample(patterns, bilinear, varyings.on_face).r;
    let sunlight = textureSample(patterns, bilinear, varyings.on_sea).g;
    return vec4(varyings.colour * bevel * sunlight, 1.0);
}
