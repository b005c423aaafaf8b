//! From manifests to the children of a component.
//!
//! A child's type and name make its URN, and a changed URN deletes the object. So both are exactly
//! what the Go provider gives them.

pub mod chart;
mod children;
pub mod decoded;
mod draft;
mod json;
pub mod placeholders;
mod scopes;
mod secrets;
#[cfg(test)]
mod tests;

pub use children::{Child, Children, Settings, children};
pub use draft::Draft;
pub use json::{known_json, rounding_warnings};
pub use scopes::Scopes;
pub use secrets::{UnmarkedSecrets, hide_secrets};
