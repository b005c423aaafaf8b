//! What the operations and the features work on: the object that the program wants, the one that
//! the state has, and an update from one to the other.

mod desired;
mod existing;
mod method;
mod new_state;
mod options;
mod update;

pub use self::desired::Desired;
pub use self::existing::Existing;
pub use self::method::Method;
pub use self::new_state::{Error, NewState};
pub use self::options::{options_by_rule, options_of, with_identity};
pub use self::update::Update;
