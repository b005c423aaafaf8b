//! Work that is done once in a run, however many resources ask for it.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// Remembers the result of some work for each key.
pub struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// Returns the result for `key`, and runs `work` only if there is none yet.
    ///
    /// Callers with the same key wait for the first one's work. If that fails or is dropped,
    /// the next caller runs its own.
    pub async fn get<E>(&self, key: K, work: impl Future<Output = Result<V, E>>) -> Result<V, E> {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_try_init(|| work).await.cloned()
    }

    /// Forgets the result for `key` if `is_stale` says so. The next caller then does the work again.
    pub fn forget_if(&self, key: &K, is_stale: impl FnOnce(&V) -> bool) {
        let mut cells = self.0.lock();
        if cells.get(key).and_then(|cell| cell.get()).is_some_and(is_stale) {
            cells.remove(key);
        }
    }
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}
