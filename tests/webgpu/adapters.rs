//! Adapters, their limits, and the devices that they give.

use vkbuf::webgpu::ExceptionKind::{Operation, Type};
use vkbuf::webgpu::{AdapterOptions, Limits, request_adapter};
use vkbuf::{BufferUsages as Usages, DeviceOptions, ash::vk};

use crate::support::{Fixture, adapter, thrown};

const DEFAULT: u64 = 256 << 20;

#[test]
fn only_the_two_feature_levels_have_an_adapter() {
    let found = |level| request_adapter(AdapterOptions::default().feature_level(level)).is_ok();
    assert_eq!(["core", "compatibility", "Core", ""].map(found), [true, true, false, false]);
}

#[test]
fn a_fallback_adapter_is_a_cpu_driver() {
    let fallback = request_adapter(AdapterOptions::default().force_fallback_adapter(true)).ok();
    let all = vkbuf::Device::adapters().unwrap();
    let expected = all.iter().any(|info| info.device_type == vk::PhysicalDeviceType::CPU);
    assert_eq!(
        fallback.map(|adapter| adapter.info().is_fallback_adapter),
        expected.then_some(true)
    );
}

#[test]
fn an_adapter_refuses_what_it_lacks_and_then_gives_one_device() {
    let adapter = adapter();
    assert_eq!(thrown(adapter.request_device(&["shader-f16"], &[])), Some(Type));
    for limit in [
        ("maxBuffers", 1),
        ("maxBufferSize", adapter.limits().max_buffer_size + 1),
        ("maxBindGroups", 5),
        ("minUniformBufferOffsetAlignment", 128),
        ("minUniformBufferOffsetAlignment", 0),
        ("minStorageBufferOffsetAlignment", 768),
        ("minStorageBufferOffsetAlignment", 1 << 32),
    ] {
        let message = adapter.request_device(&[], &[limit]).unwrap_err().to_string();
        assert!(message.contains(limit.0), "{message}");
        assert_eq!(thrown(adapter.request_device(&[], &[limit])), Some(Operation));
    }
    let best: Vec<_> = adapter.limits().iter().collect();
    let gpu = Fixture::of(adapter.request_device(adapter.features(), &best).unwrap());
    assert_eq!((gpu.limits(), &gpu.adapter_info()), (adapter.limits(), adapter.info()));
    assert_eq!(thrown(adapter.request_device(&[], &[])), Some(Operation));
}

#[test]
fn limits_worse_than_the_defaults_give_the_defaults() {
    let worse = [("maxBufferSize", 4), ("minStorageBufferOffsetAlignment", 512)];
    let gpu = Fixture::of(adapter().request_device(&[], &worse).unwrap());
    assert_eq!(gpu.limits(), Limits::default());
    assert_eq!(gpu.limits().max_buffer_size, DEFAULT);
    gpu.refuses("limit", || gpu.buffer(DEFAULT + 1, Usages::VERTEX));
}

#[test]
fn a_device_has_the_buffer_size_that_it_asked_for() {
    let gpu =
        Fixture::of(adapter().request_device(&[], &[("maxBufferSize", DEFAULT + 1)]).unwrap());
    assert!(gpu.buffer(DEFAULT + 1, Usages::VERTEX).inner().is_some());
    assert!(gpu.refuses("limit", || gpu.buffer(DEFAULT + 2, Usages::VERTEX)).inner().is_none());
}

#[test]
fn a_gibibyte_is_granted_where_the_driver_allows_just_under_two() {
    let driver = vkbuf::Device::new(DeviceOptions::new()).unwrap().limits().max_buffer_size;
    let granted = adapter().request_device(&[], &[("maxBufferSize", 1 << 30)]);
    let limit = granted.ok().map(|device| device.limits().max_buffer_size);
    assert_eq!(limit, (driver >= 2047 << 20).then_some(1 << 30));
}

#[test]
fn max_immediate_size_may_be_required() {
    let gpu = Fixture::of(adapter().request_device(&[], &[("maxImmediateSize", 64)]).unwrap());
    assert!(gpu.limits().iter().any(|limit| limit == ("maxImmediateSize", 64)));
}

#[test]
fn the_device_options_can_set_the_largest_buffer() {
    let options = AdapterOptions::default().device(DeviceOptions::new().max_buffer_size(1024));
    let adapter = request_adapter(options).unwrap();
    let gpu = Fixture::of(adapter.request_device(&[], &[]).unwrap());
    assert_eq!([adapter.limits(), gpu.limits()].map(|limits| limits.max_buffer_size), [1024; 2]);
}
