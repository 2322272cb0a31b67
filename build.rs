//! Compiles each `shaders/NAME.wgsl` to `$VKBUF_SPIRV_DIR/NAME.spv`, on request: it needs that variable and the
//! feature `compile-shaders`. `make shaders` gives both. Any other build uses the SPIR-V that is kept in `shaders/`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "compile-shaders")]
    shaders::compile_all().expect("the shaders can be read, and their SPIR-V written");
}

#[cfg(feature = "compile-shaders")]
mod shaders {
    use std::{env, fs, io, path::Path};

    use naga::back::spv;
    use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    pub(super) fn compile_all() -> io::Result<()> {
        println!("cargo::rerun-if-changed=shaders");
        println!("cargo::rerun-if-env-changed=VKBUF_SPIRV_DIR");
        let Some(out) = env::var_os("VKBUF_SPIRV_DIR") else { return Ok(()) };
        for entry in fs::read_dir("shaders")? {
            let path = entry?.path();
            if let (Some(name), true) =
                (path.file_name(), path.extension() == Some("wgsl".as_ref()))
            {
                let bytes: Vec<u8> =
                    compile(&path).iter().flat_map(|word| word.to_le_bytes()).collect();
                fs::write(Path::new(&out).join(name).with_extension("spv"), bytes)?;
            }
        }
        Ok(())
    }

    /// Panics with the compiler's message, which is how a build script reports an error.
    fn compile(path: &Path) -> Vec<u32> {
        let name = path.display();
        let source = fs::read_to_string(path).unwrap_or_else(|e| panic!("{name}: {e}"));
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|e| panic!("{name}: {}", e.emit_to_string(&source)));
        // The scatter shader has two views of each buffer, which Vulkan allows and WebGPU does not.
        let info = Validator::new(
            ValidationFlags::all() - ValidationFlags::BINDINGS,
            Capabilities::IMMEDIATES,
        )
        .validate(&module)
        .unwrap_or_else(|e| panic!("{name}: {}", e.emit_to_string(&source)));
        let options = spv::Options {
            lang_version: (1, 3),
            bounds_check_policies: BoundsCheckPolicies {
                buffer: BoundsCheckPolicy::Restrict,
                ..Default::default()
            },
            // Every loop here ends, and the counter that would prove it slows the scatter shader.
            force_loop_bounding: false,
            ..Default::default()
        };
        spv::write_vec(&module, &info, &options, None).unwrap_or_else(|e| panic!("{name}: {e}"))
    }
}
