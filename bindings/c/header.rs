//! Prints `vkbuf.h`, as cbindgen makes it from `src/` and `cbindgen.toml`.

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(root.join("cbindgen.toml"))?;
    config.after_includes.get_or_insert_default().push_str(&format!(
        "\n#define VKBUF_VERSION_MAJOR {}\n#define VKBUF_VERSION_MINOR {}\n#define VKBUF_VERSION_PATCH {}",
        env!("CARGO_PKG_VERSION_MAJOR"),
        env!("CARGO_PKG_VERSION_MINOR"),
        env!("CARGO_PKG_VERSION_PATCH"),
    ));
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let mut header = Vec::new();
    builder.generate()?.write(&mut header);
    // cbindgen puts the mark on the function's line only when all the parameters fit there.
    for line in
        String::from_utf8(header)?.replace("\nVKBUF_MUST_CHECK ", "\nVKBUF_MUST_CHECK\n").lines()
    {
        // cbindgen leaves a negative constant without the parentheses that a macro needs.
        match line.split_once(" -").filter(|_| line.starts_with("#define")) {
            Some((name, magnitude)) => println!("{name} (-{magnitude})"),
            None => println!("{line}"),
        }
    }
    Ok(())
}
