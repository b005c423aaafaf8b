//! Reads manifests and assets, from files and over HTTP.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use provider_core::manifest::MAX_BYTES;
use reqwest::Client;

use super::http::{self, HttpError};
use super::memo::Memo;
use super::url::{self, Url};
use super::{SysError, files};

const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

/// Downloads files, and remembers each one's contents for the rest of the run.
#[derive(Default)]
pub struct Downloads {
    bodies: Memo<Url, Bytes>,
}

impl Downloads {
    /// Reads a path, or a `file`, `http` or `https` URL. Each URL is downloaded once.
    pub async fn read(&self, location: &str) -> Result<Bytes, SysError> {
        let Some(url) = url::parse(location) else { return read_file(Path::new(location)).await };
        let body = match (url.scheme(), url.to_file_path()) {
            ("file", Ok(path)) => return read_file(&path).await,
            ("http" | "https", _) => self.bodies.get(url.clone(), get_with_retries(&url)).await,
            _ => Err(HttpError::Scheme),
        };
        body.map_err(|cause| {
            SysError::Invalid(format!("cannot download {}: {cause}", url::redacted(location)))
        })
    }
}

/// Reads a file of at most [`MAX_BYTES`], without blocking an async worker.
pub async fn read_file(path: &Path) -> Result<Bytes, SysError> {
    let failed = SysError::io(format!("read {}", url::redacted(&path.to_string_lossy())));
    let path = path.to_owned();
    let bytes = files::blocking(move || client::files::read(&path, MAX_BYTES)).await;
    let bytes = bytes.map_err(failed)?;
    Ok(bytes.into())
}

/// Downloads the URL, and tries again after each of the [`RETRY_DELAYS`] while the failure is temporary.
async fn get_with_retries(url: &Url) -> Result<Bytes, HttpError> {
    let _permit = http::PERMITS.acquire().await;
    let client = http::client_for(url).build()?;
    for delay in RETRY_DELAYS {
        match get(&client, url).await {
            Err(failure) if failure.is_temporary() => tokio::time::sleep(delay).await,
            result => return result,
        }
    }
    get(&client, url).await
}

async fn get(client: &Client, url: &Url) -> Result<Bytes, HttpError> {
    Ok(http::body_of(http::send(client.get(url.clone())).await?).await?.into())
}
