//! Finds the Vulkan loader, and says what to install when it, a driver or the layer is missing.

use std::env::consts::OS;
use std::sync::OnceLock;

use crate::error::{Outcome, Reason};

/// Where an operating system keeps Vulkan, and where its users get each part.
pub(super) struct System {
    /// Tried in turn if the loader is not found under its usual name.
    paths: &'static [&'static str],
    loader: &'static str,
    driver: &'static str,
    layer: &'static str,
}

impl System {
    pub(super) fn current() -> Self {
        Self::named(OS)
    }

    fn named(os: &str) -> Self {
        match os {
            // The dynamic linker searches neither the Vulkan SDK's folder nor Homebrew's.
            "macos" => Self {
                paths: &[
                    "libvulkan.1.dylib",
                    "/usr/local/lib/libvulkan.1.dylib",
                    "/opt/homebrew/lib/libvulkan.1.dylib",
                ],
                loader: "macOS: the Vulkan SDK, or Homebrew's vulkan-loader",
                driver: "MoltenVK (macOS: the Vulkan SDK, or Homebrew's molten-vk)",
                layer: "macOS: the Vulkan SDK, or Homebrew's vulkan-validationlayers",
            },
            "windows" => Self {
                paths: &[],
                loader: "Windows: it comes with your GPU's driver",
                driver: "your GPU's, from its maker",
                layer: "Windows: the Vulkan SDK",
            },
            "android" => Self {
                paths: &[],
                loader: "Android: it is part of the system",
                driver: "a system update, if there is one",
                layer: "Android: package it with the app",
            },
            _ => Self {
                paths: &[],
                loader: "Debian and Ubuntu: libvulkan1",
                driver: "your GPU's, or lavapipe (Debian and Ubuntu: mesa-vulkan-drivers)",
                layer: "Debian and Ubuntu: vulkan-validationlayers",
            },
        }
    }

    /// `load` gets `None` for the usual name. The error is the message for the user.
    fn find_loader<T, E: std::fmt::Display>(
        &self,
        load: impl Fn(Option<&str>) -> Result<T, E>,
    ) -> Result<T, String> {
        load(None).or_else(|error| {
            let found = self.paths.iter().find_map(|path| load(Some(path)).ok());
            found.ok_or_else(|| format!("install the Vulkan loader ({}): {error}", self.loader))
        })
    }

    pub(super) fn no_driver(&self) -> String {
        format!(
            "no Vulkan driver was found: install {}, and check VK_ICD_FILENAMES if it is set",
            self.driver
        )
    }

    pub(super) fn no_layer(&self) -> String {
        format!(
            "validation is on, but VK_LAYER_KHRONOS_validation is not installed: install it ({}), or \
             set VKBUF_VULKAN_VALIDATION=0",
            self.layer
        )
    }
}

/// The loader stays loaded for good.
pub(super) fn entry() -> Outcome<&'static ash::Entry> {
    static ENTRY: OnceLock<Result<ash::Entry, String>> = OnceLock::new();
    // SAFETY: this loads the system's Vulkan loader, whose initialisers are sound to run.
    let load = |path: Option<&str>| unsafe {
        path.map_or_else(|| ash::Entry::load(), |path| ash::Entry::load_from(path))
    };
    let found = ENTRY.get_or_init(|| System::current().find_loader(load));
    found.as_ref().map_err(|advice| Reason::unsupported(advice.clone()))
}

#[test]
fn on_macos_the_loader_of_the_sdk_or_of_homebrew_is_found_or_else_named() {
    let macos = System::named("macos");
    let find = |installed: &str| {
        macos.find_loader(|path| (path == Some(installed)).then_some(()).ok_or("no such file"))
    };
    for folder in ["/usr/local/lib", "/opt/homebrew/lib"] {
        assert_eq!(find(&format!("{folder}/libvulkan.1.dylib")), Ok(()));
    }
    for advice in [find("").unwrap_err(), macos.no_driver(), macos.no_layer()] {
        assert!(advice.contains("Homebrew") && !advice.contains("Debian"), "{advice}");
    }
}
