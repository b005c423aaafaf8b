//! Compiles `proto/` without `protoc`.

use std::{env, error::Error, fs, path::PathBuf};

use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FileDescriptorSet};

const FILES: [&str; 4] = [
    "pulumi/provider.proto",
    "pulumi/engine.proto",
    "pulumi/resource.proto",
    "google/rpc/status.proto",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).open_files(FILES)?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    let mut descriptors = compiler.file_descriptor_set();
    let fields = leave_values_encoded(&mut descriptors);
    let builder = tonic_prost_build::configure();
    fields.iter().fold(builder, |builder, field| builder.bytes(field)).compile_fds(descriptors)?;
    Ok(())
}

/// Turns each field that holds Pulumi's values into optional bytes, which are the same on the wire.
/// `grpc::codec` reads and writes those. Returns the fields' paths.
fn leave_values_encoded(descriptors: &mut FileDescriptorSet) -> Vec<String> {
    fn visit(scope: &str, message: &mut DescriptorProto, paths: &mut Vec<String>) {
        let scope = format!("{scope}.{}", message.name());
        for field in &mut message.field {
            if matches!(field.type_name(), ".google.protobuf.Struct" | ".google.protobuf.Value") {
                field.set_type(Type::Bytes);
                (field.type_name, field.proto3_optional) = (None, Some(true));
                paths.push(format!("{scope}.{}", field.name()));
            }
        }
        message.nested_type.iter_mut().for_each(|nested| visit(&scope, nested, paths));
    }
    let mut paths = Vec::new();
    for file in descriptors.file.iter_mut().filter(|file| file.package() == "pulumirpc") {
        file.message_type.iter_mut().for_each(|message| visit(".pulumirpc", message, &mut paths));
    }
    paths
}
