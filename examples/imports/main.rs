//! Three ways to give vkbuf memory that it did not allocate. Each recipe has a file, and verifies its
//! bytes.
//!
//! `cargo run --release --example imports`; set `VKBUF_VULKAN_VALIDATION=1` for the Khronos layer.

mod allocator;
mod engine;
#[cfg(unix)]
mod file_descriptor;
mod host_pointer;

use std::process::ExitCode;

use vkbuf::{BufferDescriptor, BufferUsages, Device, DeviceOptions};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Opens devices of its own on the adapter of the one that it is given, and says what it did.
type Recipe = fn(&Device) -> Result<String>;

const RECIPES: &[(&str, Recipe)] = &[
    ("allocator", allocator::run),
    ("host pointer", |adapter| host_pointer::run(adapter, 256 << 20)),
    #[cfg(unix)]
    ("file descriptor", file_descriptor::run),
];

/// A recipe that fails, as for want of an extension, does not stop the others.
fn main() -> ExitCode {
    let mut status = ExitCode::SUCCESS;
    for &(name, recipe) in RECIPES {
        match run(DeviceOptions::default(), recipe) {
            Ok(summary) => println!("{name:<16} {summary}"),
            Err(error) => {
                eprintln!("imports: {name}: {error}");
                status = ExitCode::FAILURE;
            }
        }
    }
    status
}

/// `Device::new` stands in for an engine's set-up: it picks the adapter, and listens to the layer.
fn run(options: DeviceOptions, recipe: Recipe) -> Result<String> {
    let adapter = Device::new(options)?;
    let summary = recipe(&adapter);
    adapter.destroy()?;
    let messages = adapter.take_validation_messages();
    if !messages.is_empty() {
        return Err(format!("the validation layer said:\n{}", messages.join("\n")).into());
    }
    Ok(format!("{}, on {}", summary?, adapter.info().name))
}

/// Describes a buffer that can be copied from and written.
fn descriptor(label: &str, size: usize) -> BufferDescriptor<'_> {
    let usage = BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
    BufferDescriptor { label: Some(label), size: size as u64, usage, mapped_at_creation: false }
}

fn random_bytes(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

fn verify(what: &str, found: &[u8], expected: &[u8]) -> Result {
    if found == expected {
        return Ok(());
    }
    let at = found.iter().zip(expected).take_while(|(found, expected)| found == expected).count();
    Err(format!("{what} is wrong from byte {at}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn under_the_layer(recipe: Recipe) -> Result<String> {
        run(DeviceOptions::new().vulkan_validation(true), recipe)
    }

    #[test]
    fn a_range_from_the_engines_allocator_is_read_written_and_given_back() {
        under_the_layer(allocator::run).unwrap();
    }

    #[test]
    fn a_host_pointer_is_copied_from_and_written_through() {
        under_the_layer(|adapter| host_pointer::run(adapter, 1_000_000)).unwrap();
    }

    #[test]
    #[cfg(unix)]
    fn one_device_reads_what_another_wrote_to_memory_passed_by_file_descriptor() {
        under_the_layer(file_descriptor::run).unwrap();
    }

    #[test]
    fn a_missing_extension_is_an_error_that_names_it() {
        let open: Recipe = |adapter| engine::Engine::new(adapter, &[c"VK_none"]).map(|_| "".into());
        assert!(under_the_layer(open).unwrap_err().to_string().contains("lacks VK_none"));
    }

    #[test]
    fn a_wrong_or_missing_byte_is_caught() {
        for found in [&[1, 2, 4][..], &[1, 2]] {
            let error = verify("the copy", found, &[1, 2, 3]).unwrap_err();
            assert_eq!(error.to_string(), "the copy is wrong from byte 2");
        }
    }
}
