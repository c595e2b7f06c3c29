//! Generates code from the schemas and grammars.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    parsers()?;
    protobuf()
}

fn parsers() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=grammar");
    lalrpop::Configuration::new().process_dir("grammar")
}

/// Generates the NetDef types, and the descriptor that the text and JSON encodings read.
fn protobuf() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.open_file("caffe2.proto")?;
    let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    std::fs::write(out.join("caffe2.descriptor"), compiler.encode_file_descriptor_set())?;

    let mut config = prost_build::Config::new();
    // Large and rare: boxing them keeps operators small.
    for field in ["Argument.n", "Argument.t", "OperatorDef.device_option", "NetDef.device_option"] {
        config.boxed(format!(".caffe2.{field}"));
    }
    Ok(config.compile_fds(compiler.file_descriptor_set())?)
}
