//! Finding an adapter, and asking it for a device with given features and limits.

use super::{Device, Exception, ExceptionKind, Limits};
use crate::DeviceOptions;
use crate::error::shorten;
use crate::util::Mutex;
use crate::validate::MAX_MAPPED_AT_CREATION;

/// Every adapter and device has these, and no others.
pub(super) const FEATURES: &[&str] = &["core-features-and-limits"];

/// What to ask of [`request_adapter`] (`GPURequestAdapterOptions`).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AdapterOptions {
    feature_level: Option<String>,
    force_fallback_adapter: bool,
    device: DeviceOptions,
}

impl AdapterOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// `"core"` (the default) or `"compatibility"`; either gives a core adapter, and no adapter
    /// has any other level.
    pub fn feature_level(self, level: impl Into<String>) -> Self {
        Self { feature_level: Some(level.into()), ..self }
    }

    /// Accepts only a CPU driver, such as lavapipe.
    pub fn force_fallback_adapter(self, force_fallback_adapter: bool) -> Self {
        Self { force_fallback_adapter, ..self }
    }

    /// vkbuf's own options, which choose the adapter and set its device up.
    pub fn device(self, device: DeviceOptions) -> Self {
        Self { device, ..self }
    }
}

/// Finds the adapter that [`crate::Device::new`] would open.
///
/// # Errors
///
/// `Operation`, where the specification gives null, with what to install or change. A failure to
/// reach Vulkan is also logged through `tracing`.
pub fn request_adapter(options: AdapterOptions) -> Result<Adapter, Exception> {
    let AdapterOptions { feature_level, force_fallback_adapter, device: mut options } = options;
    let refuse = |why: &str| Exception::operation(format!("request_adapter: {why}"));
    if !matches!(feature_level.as_deref(), None | Some("core" | "compatibility")) {
        return Err(refuse("the feature level must be core or compatibility"));
    }
    let log = |error: crate::Error| {
        tracing::warn!("{error}");
        Exception::operation(error)
    };
    if force_fallback_adapter && options.0.adapter.is_none() {
        let all = crate::Device::adapters().map_err(log)?;
        options.0.adapter =
            all.iter().position(|info| info.is_cpu()).map(|index| index.to_string());
    }
    let info = crate::Device::choose_adapter(options.clone()).map_err(log)?;
    if force_fallback_adapter && !info.is_cpu() {
        return Err(refuse("a fallback adapter is a CPU driver: install or choose lavapipe"));
    }
    // Programs ask for the adapter's limit and then use it, so it must not be the whole heap.
    // Drivers' limits lie just under a power of two, and programs ask for round numbers.
    let half = (info.max_buffer_size / 2).next_multiple_of(1 << 20);
    let usable = half.max(Limits::default().max_buffer_size);
    let wanted = options.0.max_buffer_size.unwrap_or(usable.min(MAX_MAPPED_AT_CREATION));
    Ok(Adapter {
        info: AdapterInfo::of(&info),
        limits: Limits { max_buffer_size: wanted.min(info.max_buffer_size) },
        options: Mutex::new(Some(options)),
    })
}

/// A physical device, good for one [`Device`] (`GPUAdapter`).
#[derive(Debug)]
pub struct Adapter {
    info: AdapterInfo,
    limits: Limits,
    /// `None` once it has given a device.
    options: Mutex<Option<DeviceOptions>>,
}

impl Adapter {
    /// What it is.
    pub fn info(&self) -> &AdapterInfo {
        &self.info
    }

    /// The names of its features.
    pub fn features(&self) -> &'static [&'static str] {
        FEATURES
    }

    /// The best limits that a device may ask for. `maxBufferSize` is half of what the driver and
    /// the heap allow, in whole MiB and up to 4 GiB, unless [`DeviceOptions::max_buffer_size`]
    /// sets it.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Opens the device. Its limits are the defaults, or the required ones where those are better.
    ///
    /// # Errors
    ///
    /// After any of these, an unused adapter is still unused.
    /// - `Type`: the adapter lacks a feature.
    /// - `Operation`: a limit is unknown or better than the adapter's, or an alignment is not a
    ///   power of two; the adapter has already given a device; [`crate::Device::new`] failed.
    pub fn request_device(
        &self,
        required_features: &[&str],
        required_limits: &[(&str, u64)],
    ) -> Result<Device, Exception> {
        if let Some(name) = required_features.iter().find(|name| !FEATURES.contains(name)) {
            let message = format!("request_device: the adapter has no feature {:?}", shorten(name));
            return Err(Exception::new(ExceptionKind::Type, message));
        }
        let limits = self.limits.grant(required_limits)?;
        let mut unused = self.options.lock();
        let options = unused.clone().ok_or_else(|| {
            Exception::operation("request_device: an adapter gives one device; request another")
        })?;
        let device = crate::Device::new(options.max_buffer_size(limits.max_buffer_size))
            .map_err(Exception::operation)?;
        *unused = None;
        Ok(device.into())
    }
}

/// Describes an adapter (`GPUAdapterInfo`). [`crate::AdapterInfo`] has Vulkan's own facts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdapterInfo {
    /// A name in lower case, such as `nvidia`, or else the vendor's id in hexadecimal.
    pub vendor: String,
    /// Empty: Vulkan does not say.
    pub architecture: String,
    /// The vendor's id for the device, in hexadecimal.
    pub device: String,
    /// The names of the device and of its driver.
    pub description: String,
    /// 4, as for any adapter without the `subgroups` feature.
    pub subgroup_min_size: u32,
    /// 128, likewise.
    pub subgroup_max_size: u32,
    /// Whether it is a CPU driver.
    pub is_fallback_adapter: bool,
}

impl AdapterInfo {
    pub(super) fn of(info: &crate::AdapterInfo) -> Self {
        let vendor = match info.vendor_id {
            0x1002 => "amd",
            0x106b => "apple",
            0x10de => "nvidia",
            0x13b5 => "arm",
            0x5143 => "qualcomm",
            0x8086 => "intel",
            0x10005 => "mesa",
            id => &format!("{id:#06x}"),
        };
        Self {
            vendor: vendor.to_owned(),
            architecture: String::new(),
            device: format!("{:#06x}", info.device_id),
            description: format!("{}, {}", info.name, info.driver),
            subgroup_min_size: 4,
            subgroup_max_size: 128,
            is_fallback_adapter: info.is_cpu(),
        }
    }
}
