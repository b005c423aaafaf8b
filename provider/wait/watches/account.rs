//! Whether a watch of a whole collection is cheaper than a watch for each wait.
//!
//! How crowded a collection is shows only when it is read. So each wait earns the right to read a
//! few objects that nobody asked for, and a shared watch runs while those last. What the plugin reads
//! of other people's objects thus grows with its own waits, and not with the cluster.

use std::sync::Arc;

use parking_lot::Mutex;

/// The requests of a wait's own watch are taken to cost as much as reading this many objects.
pub const EARNED_PER_WAIT: usize = 16;
/// Fewer waits at a time than this start no shared watch.
const FEWEST_SHARING: usize = 5;
const FIRST_THRESHOLD: usize = FEWEST_SHARING * EARNED_PER_WAIT;

/// The account of one collection, in objects.
#[derive(Default)]
pub struct Account {
    state: Mutex<State>,
    pub own_watches: Tally,
}

#[derive(Default)]
struct State {
    balance: usize,
    /// How many shared watches have been given up. Each doubles the balance that the next one needs.
    given_up: u32,
}

impl Account {
    pub fn add_wait(&self) {
        self.state.lock().balance += EARNED_PER_WAIT;
    }

    /// Counts an object that a shared watch has read.
    pub fn count(&self, is_wanted: bool) {
        let balance = &mut self.state.lock().balance;
        *balance = balance.saturating_add_signed(if is_wanted { 1 } else { -1 });
    }

    pub fn balance(&self) -> usize {
        self.state.lock().balance
    }

    pub fn can_start_sharing(&self) -> bool {
        let state = self.state.lock();
        let threshold = FIRST_THRESHOLD.saturating_mul(2_usize.saturating_pow(state.given_up));
        state.balance >= threshold && self.own_watches.count() + 1 >= FEWEST_SHARING
    }

    /// Pays for a first try at sharing, unless the collection is known to be crowded. Says whether it did.
    pub fn advance_first_try(&self) -> bool {
        let mut state = self.state.lock();
        if state.given_up == 0 {
            state.balance = state.balance.max(FIRST_THRESHOLD);
        }
        state.given_up == 0
    }

    pub fn give_up(&self) {
        let mut state = self.state.lock();
        *state = State { balance: 0, given_up: state.given_up + 1 };
    }
}

/// Counts the entries that have not been dropped.
#[derive(Default)]
pub struct Tally(Arc<()>);

impl Tally {
    pub fn enter(&self) -> Arc<()> {
        self.0.clone()
    }

    pub fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}
