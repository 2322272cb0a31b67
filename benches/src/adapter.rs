//! The one adapter that every side runs on. vkbuf chooses it, so `VKBUF_ADAPTER` applies.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use vkbuf::{Device, DeviceOptions};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Adapter {
    pub(crate) name: String,
    pub(crate) driver: String,
    pub(crate) is_cpu: bool,
    /// Its place in Vulkan's list.
    pub(crate) index: usize,
    /// How many adapters before it have the same name. wgpu's list may leave others out.
    pub(crate) earlier_namesakes: usize,
}

impl Adapter {
    /// The device that this opens is gone before any side starts.
    pub(crate) fn choose() -> Result<Self> {
        let chosen = Device::new(DeviceOptions::new())?.info().clone();
        let all = Device::adapters()?;
        // Two cards of one model differ only in their place.
        let asked = std::env::var("VKBUF_ADAPTER").ok().and_then(|text| text.parse().ok());
        let mut places = asked.into_iter().chain(0..all.len());
        let index =
            places.find(|&i| all.get(i) == Some(&chosen)).context("the adapter has gone")?;
        let earlier_namesakes = all[..index].iter().filter(|a| a.name == chosen.name).count();
        let is_cpu = chosen.device_type == ash::vk::PhysicalDeviceType::CPU;
        Ok(Self { name: chosen.name, driver: chosen.driver, is_cpu, index, earlier_namesakes })
    }
}
