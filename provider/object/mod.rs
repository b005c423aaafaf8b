//! Check to Delete of one Kubernetes object, or of a Patch. Each operation is a list of steps, some
//! of which are [features](crate::features).

mod already_exists;
mod check;
pub mod create;
mod create_mark;
mod delete;
mod dependent;
mod diff;
pub mod directory;
mod drift;
mod existence;
mod finish;
mod guard;
mod import;
mod import_inputs;
mod list;
pub mod patch;
mod plan;
pub mod preview;
pub mod read;
mod secrets;
pub mod update;
pub mod waiting_patch;
pub mod write;

pub use self::already_exists::say_it_exists;
pub use self::check::{Check, complete_unchecked};
pub use self::create::{check_before_create, create, with_name_of_orphan};
pub use self::create_mark::remove_marks_of_creates;
pub use self::delete::delete;
pub use self::dependent::diff_dependent;
pub use self::diff::{diff, diff_offline};
pub use self::import::import;
pub use self::list::{Page, Query, list};
pub use self::preview::{preview_create, preview_update};
pub use self::read::refresh;
pub use self::update::{update, was_ready};
