//! The provider's decisions, as pure functions.
//!
//! Nothing in this crate does I/O or reads the clock, and nothing in it knows of protobuf or HTTP.

pub mod component;
pub mod config;
pub mod diff;
pub mod expression;
pub mod findings;
pub mod ignore;
pub mod kinds;
pub mod manifest;
pub mod naming;
pub mod normalize;
pub mod object;
pub mod openapi;
pub mod options;
pub mod ownership;
pub mod path;
pub mod quantity;
pub mod readiness;
pub mod redact;
pub mod refusal;
pub mod release;
pub mod state;
pub mod suggest;
pub mod three_way;
pub mod urn;
pub mod value;

/// Makes a property test repeatable.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
