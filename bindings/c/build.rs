//! Gives the shared library the name that it is installed under.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("macos") => {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libnetc.dylib")
        }
        Ok("linux") => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libnetc.so"),
        _ => {}
    }
}
