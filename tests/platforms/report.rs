//! Tests vkbuf on this machine's GPU, and prints a report in Markdown, to paste into a bug tracker.
//! It needs only Rust and a Vulkan driver, on any system. It exits with 1 if anything failed.
//!
//! ```sh
//! cargo run --example report > report.md
//! ```

use std::env::{self, consts};
use std::process::{Command, ExitCode};

use vkbuf::ash::{self, vk};
use vkbuf::{Device, DeviceOptions};

/// Each part's name, and its arguments to `cargo test`.
const PARTS: [(&str, &str); 4] = [
    ("API", "--test api --"),
    ("Embedding", "--test embedding --"),
    ("WebGPU", "--test webgpu --"),
    ("Model and threads", "--test invariants -- random_programs threads:: --skip simulated"),
];

/// A failing part's output is cut to its last lines, so that the report fits in one post.
const MOST_BYTES: usize = 6000;

fn main() -> ExitCode {
    println!("## vkbuf {} on {} {}\n", env!("CARGO_PKG_VERSION"), consts::OS, consts::ARCH);
    let mut facts = vec![
        format!("commit: {}", first_line("git", &["describe", "--always", "--dirty"])),
        first_line("rustc", &["--version"]),
    ];
    for (name, value) in env::vars_os() {
        if ["VK_", "VKBUF_", "MVK_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            facts.push(format!("{}={}", name.display(), value.display()));
        }
    }
    let described = describe(&mut facts);
    facts.extend(described.as_ref().err().map(|error| format!("error: {error}")));
    print_block(&facts.join("\n"));

    let passed = described.is_ok_and(|(is_gpu, has_layer)| {
        if !is_gpu {
            println!("This adapter is a CPU driver, so **no GPU was tested**.\n");
        }
        if !has_layer {
            println!("The Khronos validation layer is off or missing, so it checked nothing.\n");
        }
        run_parts(has_layer)
    });
    println!("**{}**", if passed { "Everything passed." } else { "Something failed." });
    ExitCode::from(u8::from(!passed))
}

/// Adds what is known of the adapter. Returns whether it is a GPU, and whether the layer is usable.
fn describe(facts: &mut Vec<String>) -> vkbuf::Result<(bool, bool)> {
    for (index, adapter) in Device::adapters()?.iter().enumerate() {
        facts.push(format!("adapter {index}: {} ({})", adapter.name, adapter.driver));
    }
    let device = Device::new(DeviceOptions::new())?;
    let (info, raw) = (device.info(), device.raw());
    facts.push(format!(
        "tested: {}, {:?}, {:04x}:{:04x}, Vulkan {}.{}.{}\n{:?}",
        info.name,
        info.device_type,
        info.vendor_id,
        info.device_id,
        vk::api_version_major(info.api_version),
        vk::api_version_minor(info.api_version),
        vk::api_version_patch(info.api_version),
        device.limits(),
    ));
    let loader = ash::StaticFn { get_instance_proc_addr: raw.get_instance_proc_addr };
    // SAFETY: the handles belong together, and `device` keeps them alive.
    let (memory, families) = unsafe {
        let instance = ash::Instance::load(&loader, raw.instance);
        (
            instance.get_physical_device_memory_properties(raw.physical_device),
            instance.get_physical_device_queue_family_properties(raw.physical_device),
        )
    };
    for (index, heap) in memory.memory_heaps_as_slice().iter().enumerate() {
        facts.push(format!("heap {index}: {} MiB {:?}", heap.size >> 20, heap.flags));
    }
    for (index, kind) in memory.memory_types_as_slice().iter().enumerate() {
        facts.push(format!("memory {index}: heap {}, {:?}", kind.heap_index, kind.property_flags));
    }
    for (index, family) in families.iter().enumerate() {
        facts.push(format!(
            "queue family {index}: {} of {:?}",
            family.queue_count, family.queue_flags
        ));
    }
    let has_layer = env::var_os("VKBUF_VULKAN_VALIDATION").is_none_or(|value| value != "0")
        && Device::new(DeviceOptions::new().vulkan_validation(true)).is_ok();
    Ok((info.device_type != vk::PhysicalDeviceType::CPU, has_layer))
}

/// Prints a table of results, and then the output of each failure. Returns whether there was none.
fn run_parts(has_layer: bool) -> bool {
    let mut skipped = Vec::new();
    if !has_layer {
        skipped
            .extend(include_str!("layer-tests.txt").lines().filter(|line| !line.starts_with('#')));
    }
    if env::var_os("VKBUF_ADAPTER").is_some() {
        // The variable overrides the option that this tests.
        skipped.push("an_adapter_is_picked_by_index_or_name");
    }
    let mut failures = Vec::new();
    println!("| Tests | Direct writes | Result |\n|---|---|---|");
    for (name, arguments) in PARTS {
        // Empty means the default, on. A 1 would override the tests that turn direct writes off.
        for (direct, switch) in [("on", ""), ("off", "0")] {
            eprintln!("Building and running: {name}, with direct writes {direct}");
            let mut cargo = command(env!("CARGO"));
            cargo.args(["test", "--quiet"]).args(arguments.split(' '));
            cargo.args(skipped.iter().flat_map(|name| ["--skip", name]));
            cargo.env("VKBUF_TEST_PROFILE", "plain").env("VKBUF_DIRECT_WRITES", switch);
            if !has_layer {
                cargo.env("VKBUF_VULKAN_VALIDATION", "0");
            }
            let output = cargo.output().expect("cargo, which built this program, still runs");
            let text =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            let result = text.lines().find_map(|line| line.strip_prefix("test result: "));
            let counts = result.map(|line| Vec::from_iter(line.split("; ").take(2)).join(", "));
            println!("| {name} | {direct} | {} |", counts.as_deref().unwrap_or("did not finish"));
            if !output.status.success() {
                failures.push((name, direct, text));
            }
        }
    }
    println!();
    for (name, direct, text) in &failures {
        println!("### {name}, with direct writes {direct}\n");
        let mut starts = text.len().saturating_sub(MOST_BYTES)..;
        print_block(starts.find_map(|start| text.get(start..)).unwrap_or_default().trim());
    }
    failures.is_empty()
}

fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

fn first_line(program: &str, arguments: &[&str]) -> String {
    let output = command(program).args(arguments).output().map(|output| output.stdout);
    String::from_utf8_lossy(&output.unwrap_or_default()).lines().next().unwrap_or("unknown").into()
}

/// Markdown shows an indented block as it is, whatever a driver or a test has put in it.
fn print_block(text: &str) {
    text.lines().for_each(|line| println!("    {line}"));
    println!();
}
