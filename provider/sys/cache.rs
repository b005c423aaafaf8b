//! Downloads that are kept between runs, in the user's cache folder.
//!
//! Each download is a file that is named by the SHA-256 of its contents. For each address, a small record
//! says which of those files the server last sent, and with which ETag. A caller must ask the server
//! before it uses one.
//!
//! No function here fails: whatever is missing, damaged or unwritable is downloaded again. Files are written
//! in one step and read whole, so parallel runs need no lock.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::SystemTime;

use etcetera::BaseStrategy;
use provider_core::manifest::MAX_BYTES;
use provider_core::stored_text;
use serde::{Deserialize, Serialize};

use super::{files, os};

/// Beyond this size, the files that were used longest ago are deleted.
const SIZE_LIMIT: u64 = 256 << 20;
/// A file counts as at least this large, as it does on the disk.
const BLOCK: u64 = 4096;

/// A download, and what tells the server which state of it we have.
pub struct Cached {
    /// An ETag, or the digest of an OCI manifest.
    pub validator: String,
    pub contents: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    validator: String,
    sha256: String,
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    stored_text::digest(bytes, 32)
}

/// What was last stored for an address. Only a digest of the address is ever written to the disk.
pub async fn load(address: String) -> Option<Cached> {
    files::blocking(move || Cache::open()?.load(&address)).await.ok()
}

pub async fn store(address: String, download: Cached) {
    let stored = files::blocking(move || Cache::open()?.store(&address, &download)).await;
    if let Err(error) = stored {
        tracing::debug!("cannot write to the cache: {error}");
    }
}

struct Cache {
    folder: PathBuf,
    size_limit: u64,
}

impl Cache {
    fn open() -> io::Result<Self> {
        let folders = etcetera::choose_base_strategy().map_err(io::Error::other)?;
        Self::at(folders.cache_dir().join("pulumi-kubernetes").join("charts"), SIZE_LIMIT)
    }

    /// Creates the folder if need be. It fails if others can enter it, since they could read a
    /// private chart there, or put another one in its place.
    fn at(folder: PathBuf, size_limit: u64) -> io::Result<Self> {
        files::create_private_folder(&folder)?;
        if !os::is_private(&folder.metadata()?) {
            return Err(io::Error::other("its folder is not private to this user"));
        }
        Ok(Self { folder, size_limit })
    }

    fn load(&self, address: &str) -> io::Result<Cached> {
        let record: Record = serde_json::from_slice(&self.read(&record_name(address))?)?;
        let contents = self.read(&record.sha256)?;
        if sha256(&contents) != record.sha256 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Cached { validator: record.validator, contents })
    }

    /// Reads a file, and marks it as used now if the folder can be written to.
    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let path = self.folder.join(name);
        let contents = client::files::read(&path, MAX_BYTES)?;
        let file = File::options().write(true).open(&path);
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        Ok(contents)
    }

    fn store(&self, address: &str, download: &Cached) -> io::Result<()> {
        let Cached { validator, contents } = download;
        let record = Record { validator: validator.clone(), sha256: sha256(contents) };
        files::write_whole(&self.folder.join(&record.sha256), contents)?;
        files::write_whole(&self.folder.join(record_name(address)), &serde_json::to_vec(&record)?)?;
        self.trim()
    }

    /// Deletes what does not fit into the size limit.
    fn trim(&self) -> io::Result<()> {
        let mut newest_first = Vec::new();
        for entry in fs::read_dir(&self.folder)?.flatten() {
            // Another run may have deleted the file meanwhile.
            if let Ok(metadata) = entry.metadata() {
                newest_first.push((metadata.modified()?, metadata.len(), entry.path()));
            }
        }
        newest_first.sort_by(|a, b| b.cmp(a));
        let mut total = 0;
        for (_, size, path) in newest_first {
            total += size.max(BLOCK);
            if total > self.size_limit {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn record_name(address: &str) -> String {
    format!("{}.json", sha256(address))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let parent = tempfile::tempdir().unwrap();
        // Each download takes two blocks: its contents and its record.
        let cache = Cache::at(parent.path().join("charts"), 4 * BLOCK).unwrap();
        let store = |name: &str| {
            cache.store(name, &Cached { validator: name.into(), contents: name.into() }).unwrap();
        };
        store("a");
        store("b");
        for entry in fs::read_dir(&cache.folder).unwrap() {
            let file = File::options().write(true).open(entry.unwrap().path()).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
        }
        assert_eq!(cache.load("a").unwrap().contents, b"a");
        store("c");
        assert_eq!(["a", "b", "c"].map(|name| cache.load(name).is_ok()), [true, false, true]);
        assert_eq!(fs::read_dir(&cache.folder).unwrap().count(), 4);
    }
}
