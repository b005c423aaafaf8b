//! End-to-end tests: the built plugin against a real control plane.

mod engine;
mod harness;
mod connecting;
mod sdk;
