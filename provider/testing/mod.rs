//! Stand-ins for the engine and the API server, with which a test takes milliseconds on a paused clock.

mod server;

use std::sync::Arc;

use parking_lot::Mutex;

pub use self::server::Server;
use crate::call::{Call, Level, Log};

/// A call whose messages nobody reads.
pub fn call() -> Call {
    Call::new("urn", Arc::new(Recorder::default()), Default::default())
}

/// A log that keeps what it is sent.
#[derive(Default)]
pub struct Recorder(pub Mutex<Vec<(Level, String)>>);

impl Recorder {
    pub fn said(&self, level: Level) -> Vec<String> {
        let messages = self.0.lock();
        messages.iter().filter(|it| it.0 == level).map(|it| it.1.clone()).collect()
    }
}

impl Log for Recorder {
    fn send(&self, _urn: &str, level: Level, message: String) {
        self.0.lock().push((level, message));
    }
}
