//! The name and version of the package that extensions build on.

/// The package that the provider serves.
pub const BASE: &str = "kubernetes";

/// The release of the official SDKs that the schema is compatible with. SDKs ask the engine for the plugin at this
/// version, so a generated one shares its default provider with the official one.
pub const BASE_VERSION: &str = "4.34.2";
