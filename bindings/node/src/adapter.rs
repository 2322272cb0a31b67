//! The provider's flags, and adapters.

use napi::Env;
use napi::bindgen_prelude::ClassInstance;
use napi_derive::napi;
use tracing_subscriber::filter::LevelFilter;
use vkbuf::DeviceOptions;
use vkbuf::webgpu::{self, AdapterOptions};

use crate::device::Device;
use crate::{Entry, Result, entries, throw, type_error};

#[napi]
pub(crate) struct Gpu {
    options: DeviceOptions,
}

#[napi]
impl Gpu {
    #[napi(constructor)]
    pub fn new(flags: Vec<String>) -> Result<Self> {
        // vkbuf's warnings and the Khronos layer's messages go to stderr. A second call changes nothing.
        let log = tracing_subscriber::fmt().with_writer(std::io::stderr).without_time();
        let _ = log.with_max_level(LevelFilter::WARN).try_init();
        Ok(Self { options: flags.iter().try_fold(DeviceOptions::default(), apply)? })
    }

    #[napi]
    pub fn request_adapter(&self, feature_level: String, fallback: bool) -> Option<Adapter> {
        let options = AdapterOptions::default()
            .feature_level(feature_level)
            .force_fallback_adapter(fallback)
            .device(self.options.clone());
        webgpu::request_adapter(options).ok().map(|inner| Adapter { inner })
    }
}

fn apply(options: DeviceOptions, flag: &String) -> Result<DeviceOptions> {
    match flag.split_once('=') {
        Some(("adapter", name)) => Ok(options.adapter(name)),
        Some(("vulkan_validation", on @ ("0" | "1"))) => Ok(options.vulkan_validation(on == "1")),
        Some(("direct_writes", on @ ("0" | "1"))) => Ok(options.direct_writes(on == "1")),
        Some(("slabs", on @ ("0" | "1"))) => Ok(options.slabs(on == "1")),
        _ => Err(type_error(format!(
            "create: {flag:?} is none of adapter=NAME, vulkan_validation=0|1, direct_writes=0|1 \
             and slabs=0|1"
        ))),
    }
}

#[napi(object)]
pub(crate) struct AdapterInfo {
    pub vendor: String,
    pub architecture: String,
    pub device: String,
    pub description: String,
    pub subgroup_min_size: u32,
    pub subgroup_max_size: u32,
    pub is_fallback_adapter: bool,
}

#[napi]
pub(crate) struct Adapter {
    inner: webgpu::Adapter,
}

#[napi]
impl Adapter {
    #[napi]
    pub fn info(&self) -> AdapterInfo {
        let info = self.inner.info().clone();
        AdapterInfo {
            vendor: info.vendor,
            architecture: info.architecture,
            device: info.device,
            description: info.description,
            subgroup_min_size: info.subgroup_min_size,
            subgroup_max_size: info.subgroup_max_size,
            is_fallback_adapter: info.is_fallback_adapter,
        }
    }

    #[napi]
    pub fn features(&self) -> Vec<&'static str> {
        self.inner.features().to_vec()
    }

    #[napi]
    pub fn limits(&self) -> Vec<Entry> {
        entries(self.inner.limits().iter())
    }

    #[napi]
    pub fn request_device<'env>(
        &self,
        env: &'env Env,
        features: Vec<String>,
        limits: Vec<Entry>,
    ) -> Result<ClassInstance<'env, Device>> {
        let features: Vec<_> = features.iter().map(String::as_str).collect();
        let limits: Vec<_> =
            limits.iter().map(|limit| (&*limit.name, limit.value as u64)).collect();
        Device::expose(env, self.inner.request_device(&features, &limits).map_err(throw)?)
    }
}
