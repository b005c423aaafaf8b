//! Saves refreshed tokens in the kubeconfig file, and changes nothing else in it.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::config::Kubeconfig;

use super::{ID_TOKEN, REFRESH_TOKEN, Settings};
use crate::connection::kubeconfig::UserFile;

/// Longer than another process may take over its refresh.
const TURN_LIMIT: Duration = Duration::from_secs(35);
/// Far longer than a write of the file takes.
const LOCK_LIMIT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// The right to redeem a kubeconfig's refresh tokens, among the processes of this plugin.
///
/// It is the system's lock on a file of our own, so it ends with its process and never stops kubectl.
pub struct Turn(Option<(PathBuf, File)>);

impl Turn {
    /// `None` if another process keeps it. Where the file can't be made or locked, all go at once.
    pub async fn take(kubeconfig: &Path) -> Option<Self> {
        let path = kubeconfig.with_added_extension("refresh-lock");
        let take = async {
            loop {
                let opened = File::options().write(true).create(true).truncate(false).open(&path);
                let Ok(file) = opened else { return Self(None) };
                match file.try_lock() {
                    // The holder before us may have removed the file since we opened it.
                    Ok(()) if file.metadata().is_ok_and(|it| it.len() > 0) => {}
                    Ok(()) | Err(TryLockError::Error(_)) => return Self(Some((path, file))),
                    Err(TryLockError::WouldBlock) => {}
                }
                drop(file);
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        tokio::time::timeout(TURN_LIMIT, take).await.ok()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if let Some((path, file)) = &self.0 {
            // The length tells whoever still has the file open that it is gone.
            let _ = fs::remove_file(path).and_then(|()| file.set_len(1));
        }
    }
}

/// The file with which kubectl, too, shows that it is writing a kubeconfig. kubectl fails at once
/// if that file exists, so it is never held during a request.
pub struct Lock(Option<PathBuf>);

impl Lock {
    /// The error is the lock's path. In a folder that we may not write to, there is no lock.
    pub async fn take(kubeconfig: &Path) -> Result<Self, String> {
        let path = kubeconfig.with_added_extension("lock");
        let take = async {
            loop {
                match File::create_new(&path) {
                    Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                    created => return Self(created.is_ok().then(|| path.clone())),
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        };
        tokio::time::timeout(LOCK_LIMIT, take).await.map_err(|_| path.display().to_string())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // The next refresh names a lock that has stayed.
        let _ = self.0.as_ref().map(fs::remove_file);
    }
}

/// `None` if the file no longer has the user.
pub fn read(file: &UserFile) -> Option<Settings> {
    settings_in(Kubeconfig::read_from(&file.path).ok()?, &file.name)
}

fn settings_in(kubeconfig: Kubeconfig, user: &str) -> Option<Settings> {
    let entry = kubeconfig.auth_infos.into_iter().find(|entry| entry.name == user)?;
    Some(entry.auth_info?.auth_provider?.config)
}

/// Writes in place, as kubectl does, which keeps the file's links, mounts and permissions.
pub fn save(file: &UserFile, old: &Settings, new: &Settings) -> io::Result<()> {
    let before = fs::read_to_string(&file.path)?;
    let text = with_tokens(before.clone(), old, new);
    let all = |text: &str| {
        let users = Kubeconfig::from_yaml(text).map(|it| it.auth_infos).unwrap_or_default();
        users.into_iter().filter_map(|it| Some(it.auth_info?.auth_provider?.config))
    };
    let is_right =
        |(was, is): (Settings, Settings)| match was.get(REFRESH_TOKEN) == old.get(REFRESH_TOKEN) {
            true => is.get(REFRESH_TOKEN) == new.get(REFRESH_TOKEN),
            false => is == was,
        };
    let saved = Kubeconfig::from_yaml(&text).ok().and_then(|it| settings_in(it, &file.name));
    if saved.as_ref() != Some(new) || !all(&before).zip(all(&text)).all(is_right) {
        return Err(io::Error::other("the old tokens are not written as plain `key: value` pairs"));
    }
    // The file grows first, by empty lines, so that a full disk leaves it whole.
    let growth = "\n".repeat(text.len().saturating_sub(before.len()));
    File::options().append(true).open(&file.path)?.write_all(growth.as_bytes())?;
    let mut opened = File::options().write(true).open(&file.path)?;
    opened.write_all(text.as_bytes())?;
    opened.set_len(text.len() as u64)
}

/// Users who share the old tokens all get the new ones.
fn with_tokens(mut text: String, old: &Settings, new: &Settings) -> String {
    let quoted = |key: &str| serde_json::Value::from(new[key].as_str()).to_string();
    for key in [ID_TOKEN, REFRESH_TOKEN].into_iter().filter(|key| old.get(*key) != new.get(*key)) {
        let place = if old.contains_key(key) { key } else { REFRESH_TOKEN };
        let of = |key: &str| pairs(&text, key, old.get(key).map_or("", String::as_str));
        // Another user's ID token may be empty too. Ours is the one next to our refresh token.
        let candidates = of(place);
        let nearest =
            |(own, _): (usize, _)| candidates.iter().min_by_key(|it| it.0.abs_diff(own)).cloned();
        let mut found: Vec<_> = of(REFRESH_TOKEN).into_iter().filter_map(nearest).collect();
        found.dedup();
        for (start, value) in found.into_iter().rev() {
            if place == key {
                text.replace_range(value, &quoted(key));
                continue;
            }
            let line = text[..start].rfind('\n').map_or(0, |end| end + 1);
            let (before, is_json) = (&text[line..start], text[start..].starts_with('"'));
            let line_end = if text[..line].ends_with("\r\n") { "\r\n" } else { "\n" };
            let pair = match before.trim().is_empty() && !is_json {
                true => format!("{key}: {}{line_end}{before}", quoted(key)),
                false => format!("\"{key}\": {}, ", quoted(key)),
            };
            text.insert_str(start, &pair);
        }
    }
    text
}

/// For each pair of this key and value: where it begins, and where the value is. Both include their quotes.
fn pairs(text: &str, key: &str, value: &str) -> Vec<(usize, Range<usize>)> {
    let spellings = [format!("\"{value}\""), format!("'{value}'"), value.into()];
    let pair = |(at, _): (usize, &str)| {
        let rest = text[at + key.len()..]
            .trim_start_matches('"')
            .strip_prefix(':')?
            .trim_start_matches(' ');
        let is_whole =
            |rest: &str| rest.is_empty() || rest.starts_with([',', '}', ' ', '\r', '\n']);
        let spelling =
            spellings.iter().find(|it| rest.strip_prefix(it.as_str()).is_some_and(is_whole))?;
        let start = text.len() - rest.len();
        Some((at - usize::from(text[..at].ends_with('"')), start..start + spelling.len()))
    };
    text.match_indices(key).filter_map(pair).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_has_the_turn_at_a_time_and_a_killed_process_does_not_keep_it() {
        let kubeconfig = std::env::temp_dir().join(format!("kubeconfig-{}", fastrand::u64(..)));
        let left_behind = kubeconfig.with_added_extension("refresh-lock");
        File::create(&left_behind).unwrap();
        let first = Turn::take(&kubeconfig).await.unwrap();
        assert!(Turn::take(&kubeconfig).await.is_none());
        drop(first);
        assert!(Turn::take(&kubeconfig).await.is_some());
        assert!(!left_behind.exists());
    }

    #[test]
    fn only_the_tokens_change() {
        let settings = |pairs: &[(&str, &str)]| {
            pairs.iter().map(|(key, it)| (key.to_string(), it.to_string())).collect()
        };
        let new = settings(&[(ID_TOKEN, "i2"), (REFRESH_TOKEN, "r2")]);
        let (both, one) = ([(ID_TOKEN, "i"), (REFRESH_TOKEN, "r")], [(REFRESH_TOKEN, "r")]);
        for (old, text, saved) in [
            (
                &[(ID_TOKEN, ""), (REFRESH_TOKEN, "r")][..],
                "- {id-token: '', refresh-token: a-strangers}\n- {id-token: '', refresh-token: r}",
                "- {id-token: '', refresh-token: a-strangers}\n- {id-token: \"i2\", refresh-token: \"r2\"}",
            ),
            (
                &both[..],
                "id-token: i # mine\nrefresh-token: 'r'\nid-token: io",
                "id-token: \"i2\" # mine\nrefresh-token: \"r2\"\nid-token: io",
            ),
            (
                &both,
                r#"{"id-token":"i","refresh-token":"r"}"#,
                r#"{"id-token":"i2","refresh-token":"r2"}"#,
            ),
            (
                &one,
                "a:\r\n  refresh-token: r\r\n",
                "a:\r\n  id-token: \"i2\"\r\n  refresh-token: \"r2\"\r\n",
            ),
            (&one, "{refresh-token: r}", r#"{"id-token": "i2", refresh-token: "r2"}"#),
            (
                &one,
                "{\n \"refresh-token\": \"r\"\n}",
                "{\n \"id-token\": \"i2\", \"refresh-token\": \"r2\"\n}",
            ),
        ] {
            assert_eq!(with_tokens(text.into(), &settings(old), &new), saved);
        }
    }
}
