//! All that differs by operating system. `unix` and `windows` have the same items, which are documented in `unix`.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::{files::*, processes::*};
#[cfg(windows)]
pub use windows::{files::*, processes::*};

/// The plugin spends much of its time allocating JSON, at which glibc is slow and musl slower.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
