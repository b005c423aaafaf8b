//! End-to-end tests: the built plugin against a real control plane.

mod connecting;
mod engine;
mod harness;
mod sdk;
