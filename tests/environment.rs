//! What the environment does to `Device::new`. It is one test in a process of its own, since it
//! changes the variables.

mod common;

use std::env;

use common::*;
use vkbuf::ErrorKind::Unsupported;
use vkbuf::*;

fn open_with(variables: &[(&str, &str)], options: DeviceOptions) -> Result<Device> {
    let before = Vec::from_iter(variables.iter().map(|(name, _)| (name, env::var_os(name))));
    // SAFETY: no other thread of this process reads the environment meanwhile.
    unsafe {
        variables.iter().for_each(|(name, value)| env::set_var(name, value));
        let device = Device::new(options);
        for (name, value) in before {
            value.map_or_else(|| env::remove_var(name), |value| env::set_var(name, value));
        }
        device
    }
}

#[test]
fn variables_override_options_and_what_is_missing_is_named() {
    let new = DeviceOptions::new;
    let no_driver = [("VK_ICD_FILENAMES", "/none.json"), ("VK_DRIVER_FILES", "/none.json")];
    assert_fails(open_with(&no_driver, new()), Unsupported, "mesa-vulkan-drivers");
    let no_layer = [("VK_LAYER_PATH", "/none"), ("VKBUF_VULKAN_VALIDATION", "1")];
    assert_fails(open_with(&no_layer, new()), Unsupported, "vulkan-validationlayers");
    assert_fails(
        open_with(&[("VKBUF_ADAPTER", "none")], new().adapter("0")),
        Unsupported,
        "no adapter matches",
    );
    for name in
        ["VKBUF_VULKAN_VALIDATION", "VKBUF_DIRECT_WRITES", "VKBUF_SLABS", "VKBUF_DETERMINISTIC"]
    {
        assert_fails(
            open_with(&[(name, "yes")], new()),
            Unsupported,
            &format!(r#"{name} is "yes""#),
        );
    }
    let budget = |value| open_with(&[("VKBUF_MEMORY_BUDGET", value)], new().memory_budget(1));
    assert_fails(budget("64M"), Unsupported, r#"is "64M"; it must be a whole number of bytes"#);
    assert_eq!(budget("67108864").unwrap().limits().staging_budget, 16 << 20);
    for (value, option, direct) in [("1", false, 4), ("0", true, 0), ("", true, 4)] {
        let device =
            open_with(&[("VKBUF_DIRECT_WRITES", value)], new().direct_writes(option)).unwrap();
        device.create_buffer_init(None, READBACK, &[1u32]).unwrap();
        assert_eq!(device.stats().bytes_direct, direct);
    }
}
