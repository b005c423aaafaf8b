//! The code that `build.rs` generates from `proto/`.

#![allow(clippy::all)]

tonic::include_proto!("pulumirpc");

pub mod rpc {
    tonic::include_proto!("google.rpc");
}

/// Everything in `proto/`, as an encoded `FileDescriptorSet`.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
