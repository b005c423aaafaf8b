//! Decides whether one watch of a whole collection is cheaper than a watch for each wait.
//!
//! We can't know how many objects a collection has until we read it. So each wait adds to the collection's
//! balance the right to read a few objects that no wait wants, and a shared watch runs until that balance is
//! spent. What the plugin reads of other people's objects thus grows with its own waits, and not with the cluster.

use std::sync::Arc;

use parking_lot::Mutex;

/// The requests of a wait's own watch are taken to cost as much as reading this many objects.
pub const EARNED_PER_WAIT: usize = 16;
/// Fewer waits at a time than this start no shared watch.
const FEWEST_SHARING: usize = 5;
/// The balance that the first shared watch of a collection needs.
const FIRST_THRESHOLD: usize = FEWEST_SHARING * EARNED_PER_WAIT;

/// How many unwanted objects a shared watch of one collection may still read.
#[derive(Default)]
pub struct Account {
    state: Mutex<AccountState>,
    /// Counts the unshared watches in this collection.
    pub own_watches: Tally,
}

#[derive(Default)]
struct AccountState {
    balance: usize,
    /// How many shared watches have been given up. Each doubles the balance that the next one needs.
    given_up: u32,
}

impl Account {
    /// Adds what a new wait earns to the balance.
    pub fn add_wait(&self) {
        self.state.lock().balance += EARNED_PER_WAIT;
    }

    /// Counts an object that a shared watch has read. A wanted one adds to the balance, and any other takes from it.
    pub fn count_object(&self, is_wanted: bool) {
        let balance = &mut self.state.lock().balance;
        *balance = balance.saturating_add_signed(if is_wanted { 1 } else { -1 });
    }

    pub fn balance(&self) -> usize {
        self.state.lock().balance
    }

    /// Whether the balance is high enough, and there are enough waits with the new one, to start a shared watch.
    pub fn can_start_sharing(&self) -> bool {
        let state = self.state.lock();
        let threshold = FIRST_THRESHOLD.saturating_mul(2_usize.saturating_pow(state.given_up));
        state.balance >= threshold && self.own_watches.count() + 1 >= FEWEST_SHARING
    }

    /// Raises the balance to what a first shared watch needs, unless one has been given up already, which shows
    /// that the collection is crowded. Returns whether a shared watch may now start.
    pub fn fund_first_try(&self) -> bool {
        let mut state = self.state.lock();
        if state.given_up > 0 {
            return false;
        }
        state.balance = state.balance.max(FIRST_THRESHOLD);
        true
    }

    /// Records that a shared watch has been given up, and empties the balance.
    pub fn give_up(&self) {
        let mut state = self.state.lock();
        state.balance = 0;
        state.given_up += 1;
    }
}

/// A counter of things that are alive. Each holds an entry, and stops being counted when it drops that.
#[derive(Default)]
pub struct Tally(Arc<()>);

impl Tally {
    /// Adds one to the count, until the returned entry is dropped.
    pub fn enter(&self) -> Arc<()> {
        self.0.clone()
    }

    pub fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}
