//! Gives the shared library the name that it is installed under, and keeps it loaded.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    // With `nodelete`, plugins that come and go share one idle VkInstance, and a thread of vkbuf's
    // that is still ending keeps its code.
    let flags = if target("VENDOR") == "apple" {
        "-install_name,@rpath/libvkbuf.1.dylib"
    } else if target("OS") == "android" {
        "-soname,libvkbuf.so,-z,nodelete"
    } else if target("FAMILY") == "unix" {
        "-soname,libvkbuf.so.1,-z,nodelete"
    } else {
        return;
    };
    println!("cargo::rustc-link-arg-cdylib=-Wl,{flags}");
}
