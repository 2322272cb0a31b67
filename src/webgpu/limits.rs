//! WebGPU's limits. Only `maxBufferSize` limits anything here. The rest keep their defaults, so
//! that a program which asks for them gets the answer that it would get from any adapter.

use super::Exception;

const MAX_BUFFER_SIZE: &str = "maxBufferSize";
const DEFAULT_MAX_BUFFER_SIZE: u64 = 256 << 20;

/// The limits with fixed values. Those named `min…` are alignments, where less is better.
const FIXED: [(&str, u64); 35] = [
    ("maxBindGroups", 4),
    ("maxBindGroupsPlusVertexBuffers", 24),
    ("maxBindingsPerBindGroup", 1000),
    ("maxColorAttachmentBytesPerSample", 32),
    ("maxColorAttachments", 8),
    ("maxComputeInvocationsPerWorkgroup", 256),
    ("maxComputeWorkgroupSizeX", 256),
    ("maxComputeWorkgroupSizeY", 256),
    ("maxComputeWorkgroupSizeZ", 64),
    ("maxComputeWorkgroupStorageSize", 16 << 10),
    ("maxComputeWorkgroupsPerDimension", 65535),
    ("maxDynamicStorageBuffersPerPipelineLayout", 4),
    ("maxDynamicUniformBuffersPerPipelineLayout", 8),
    ("maxImmediateSize", 64),
    ("maxInterStageShaderVariables", 16),
    ("maxSampledTexturesPerShaderStage", 16),
    ("maxSamplersPerShaderStage", 16),
    ("maxStorageBufferBindingSize", 128 << 20),
    ("maxStorageBuffersInFragmentStage", 8),
    ("maxStorageBuffersInVertexStage", 8),
    ("maxStorageBuffersPerShaderStage", 8),
    ("maxStorageTexturesInFragmentStage", 4),
    ("maxStorageTexturesInVertexStage", 4),
    ("maxStorageTexturesPerShaderStage", 4),
    ("maxTextureArrayLayers", 256),
    ("maxTextureDimension1D", 8192),
    ("maxTextureDimension2D", 8192),
    ("maxTextureDimension3D", 2048),
    ("maxUniformBufferBindingSize", 64 << 10),
    ("maxUniformBuffersPerShaderStage", 12),
    ("maxVertexAttributes", 16),
    ("maxVertexBufferArrayStride", 2048),
    ("maxVertexBuffers", 8),
    ("minStorageBufferOffsetAlignment", 256),
    ("minUniformBufferOffsetAlignment", 256),
];

/// The limits of an adapter or a device. `default()` gives the specification's defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The size of the largest buffer, in bytes.
    pub max_buffer_size: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_buffer_size: DEFAULT_MAX_BUFFER_SIZE }
    }
}

impl Limits {
    /// Every limit of WebGPU, under its name in the specification, such as `"maxBufferSize"`.
    pub fn iter(self) -> impl Iterator<Item = (&'static str, u64)> {
        FIXED.into_iter().chain([(MAX_BUFFER_SIZE, self.max_buffer_size)])
    }

    /// The limits of a device that asks an adapter with these limits for `required`.
    pub(super) fn grant(self, required: &[(&str, u64)]) -> Result<Self, Exception> {
        let mut max_buffer_size = self.max_buffer_size.min(DEFAULT_MAX_BUFFER_SIZE);
        for &(name, value) in required {
            let refuse = |why: &str| {
                let name = crate::error::shorten(name);
                Exception::operation(format!("request_device: limit {name:?} = {value} {why}"))
            };
            let found = self.iter().find(|&(known, _)| known == name);
            let (_, best) = found.ok_or_else(|| refuse("is unknown"))?;
            let is_alignment = name.starts_with("min");
            if is_alignment && !u32::try_from(value).is_ok_and(u32::is_power_of_two) {
                return Err(refuse("is not a power of two below 2^32"));
            }
            if if is_alignment { value < best } else { value > best } {
                return Err(refuse(&format!("is better than the adapter's {best}")));
            }
            if name == MAX_BUFFER_SIZE {
                max_buffer_size = max_buffer_size.max(value);
            }
        }
        Ok(Self { max_buffer_size })
    }
}
