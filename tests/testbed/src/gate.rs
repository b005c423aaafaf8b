//! When a scripted thing happens: at once, after some time, or when the test says so.

use std::time::Duration;

use anyhow::Result;

use crate::Client;

/// The ConfigMap that [`crate::Bed::signal`] creates is named with this prefix.
pub(crate) const SIGNAL_PREFIX: &str = "signal-";

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Gate {
    After(Duration),
    Signal(String),
}

impl Gate {
    pub(crate) const OPEN: Gate = Gate::After(Duration::ZERO);

    /// Reads `after:<seconds>` or `when:<signal>`. Text may follow the seconds after a dash, as in `after:2-v3`.
    pub(crate) fn parse(script: &str) -> Option<Gate> {
        match script.split_once(':')? {
            ("after", rest) => Duration::try_from_secs_f64(rest.split('-').next()?.parse().ok()?)
                .ok()
                .map(Gate::After),
            ("when", signal) => Some(Gate::Signal(signal.into())),
            _ => None,
        }
    }

    pub(crate) fn is_open(&self, client: &Client, namespace: &str, age: Duration) -> Result<bool> {
        match self {
            Gate::After(delay) => Ok(age >= *delay),
            Gate::Signal(name) => {
                exists(client, namespace, "configmaps", &format!("{SIGNAL_PREFIX}{name}"))
            }
        }
    }
}

/// Whether an object of the core group exists.
pub(crate) fn exists(client: &Client, namespace: &str, resource: &str, name: &str) -> Result<bool> {
    Ok(client
        .try_request("GET", &format!("/api/v1/namespaces/{namespace}/{resource}/{name}"), None)?
        .status
        == 200)
}
