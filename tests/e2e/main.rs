//! End-to-end tests: the built plugin against a real control plane.

mod cli;
mod compact_state;
mod connecting;
mod data_safety;
mod day_two;
mod engine;
mod faults;
mod growth;
mod guides;
mod harness;
mod imports;
mod manifests;
mod plans;
mod promises;
mod resources;
mod sdk;
mod takeover;
mod waiting;
