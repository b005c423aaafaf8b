//! Limits that keep a damaged or hostile manifest from exhausting the memory or the stack.

/// The largest manifest that is read, in bytes.
pub const MAX_BYTES: usize = 128 << 20;
/// How deeply maps and lists may nest. Each level of a CRD's schema takes two.
pub const MAX_DEPTH: usize = 250;
/// How many values the anchors and aliases of one manifest may copy. Text counts once more for
/// every 64 bytes.
pub const MAX_ALIASED_VALUES: usize = 1_000_000;
