//! Files that only the user can read, and the threads that read files.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use tokio::sync::Semaphore;

use super::os;

/// How many threads read files at once.
static PERMITS: Semaphore = Semaphore::const_new(8);

/// Runs `read` on a blocking thread, once one of the [`PERMITS`] is free.
pub async fn blocking<T: Send + 'static>(
    read: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let permit = PERMITS.acquire().await;
    tokio::task::spawn_blocking(move || {
        // The thread keeps the permit, since it goes on running if the call is cancelled.
        let _permit = permit;
        read()
    })
    .await?
}

/// Creates the folder and any missing parents, so that only the user can enter them.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.is_dir();
    let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
    for folder in missing.into_iter().rev() {
        // Another call may have created the folder meanwhile, which is no error.
        if let Err(error) = os::create_private(folder)
            && !folder.is_dir()
        {
            return Err(error);
        }
    }
    Ok(())
}

/// Writes or replaces a private file in one step, so that nobody ever reads half of it.
pub fn write_whole(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut temporary = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    temporary.write_all(contents)?;
    temporary.persist(path).map_err(|error| error.error)?;
    Ok(())
}

/// Copies a program in one step, so that whoever is running the old one keeps it.
pub fn copy_program(from: &Path, to: &Path) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(to.parent().unwrap_or(Path::new(".")))?;
    io::copy(&mut fs::File::open(from)?, copy.as_file_mut())?;
    let copy = copy.into_temp_path();
    os::make_executable(&copy)?;
    os::vacate(to)?;
    copy.persist(to).map_err(|error| error.error)
}

/// Removes a file, and returns whether it was there.
pub fn remove_if_present(path: &Path) -> io::Result<bool> {
    if_present(fs::remove_file(path)).map(|removed| removed.is_some())
}

/// Turns the error that a file does not exist into `None`. Any other error stays an error.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
