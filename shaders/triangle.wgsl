// For the example `triangle`. Positions have y up; naga turns that into Vulkan's y down.

struct Varyings {
    @builtin(position) position: vec4<f32>,
    @location(0) colour: vec3<f32>,
}

@vertex
fn vertex(@location(0) position: vec3<f32>, @location(1) colour: vec3<f32>) -> Varyings {
    return Varyings(vec4(position, 1.0), colour);
}

@fragment
fn fragment(varyings: Varyings) -> @location(0) vec4<f32> {
    return vec4(varyings.colour, 1.0);
}
