//! The main job, under the real engine and the official SDKs.

mod bad_input;
mod connections;
mod examples;
mod partial_state;
mod promptness;
mod protocol;
