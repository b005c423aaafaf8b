//! A generated SDK, before it is written to disk.

use std::collections::BTreeMap;

/// The files of an SDK, by their paths inside it.
pub type Files = BTreeMap<String, Vec<u8>>;
