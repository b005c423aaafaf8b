//! What a write or a delete would lose, and whether it may go ahead.
//!
//! Every request that changes the cluster is judged here first, in three steps:
//!
//! 1. [`Mutation::stake`] says which data the request could take from the live object.
//! 2. The caller lists the objects that [`Stake::lookup`] asks for, and [`Stake::loss`] says which
//!    of them would really go.
//! 3. [`judge`] decides, by the [`Cause`] of the loss and by the option `guardData`.

pub mod added_keys;
pub mod cluster;
mod declared;
mod mutation;
pub mod pruning;
mod stake;
#[cfg(test)]
mod tests;
mod write;

pub use self::declared::declared_before;
pub use self::mutation::{Mutation, can_hold_data};
pub use self::stake::{Fate, Lookup, Loss, Stake};
pub use self::write::{Write, WriteForm, deletes_claims_when_scaled};
pub use crate::options::Guard;

/// Why data would go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The program asks for it: it lowers `replicas`, or the engine deletes or replaces the
    /// resource by itself, as for a destroy or for `--replace`.
    Requested,
    /// Our own Diff plans a replacement, for an immutable field or for a new name. Or a CRD's schemas are
    /// replaced by ones that lack a field. Neither change can be made without the loss.
    Replacement,
    /// The program asks for something else, and a preview shows the loss. A chart may have dropped
    /// the object, or an update may take back an edit that somebody made by hand.
    SideEffect,
    /// The same, where it is too late to refuse: in a rollback, or halfway through an upgrade.
    UnforeseenSideEffect,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing is lost, or `guardData` is false.
    Proceed,
    /// Go ahead, and tell the user what goes.
    ProceedAndName(Loss),
    /// Leave the data, warn, and do the rest.
    LeaveData(Loss),
    Refuse(Loss),
}

pub fn judge(loss: Option<Loss>, cause: Cause, guard: Guard) -> Verdict {
    let Some(loss) = loss else { return Verdict::Proceed };
    match (guard, cause) {
        (Guard::Off, _) => Verdict::Proceed,
        (Guard::Unset, Cause::Requested) => Verdict::ProceedAndName(loss),
        (Guard::Unset, Cause::SideEffect) | (_, Cause::UnforeseenSideEffect) => {
            Verdict::LeaveData(loss)
        }
        (_, Cause::Replacement) | (Guard::On, _) => Verdict::Refuse(loss),
    }
}

/// Whether a loss would change what happens. If not, a lookup only serves a message, and may fail.
pub fn is_loss_decisive(cause: Cause, guard: Guard) -> bool {
    !matches!((guard, cause), (Guard::Off, _) | (Guard::Unset, Cause::Requested))
}
