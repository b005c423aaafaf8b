//! Classifies a condition's type, a reason or a phase by the English words in it.

/// What it means when a named state applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    Good,
    Busy,
    Bad,
}

const GOOD: &str = "accepted active admitted applied approved attached available bound compliant complete completed \
    configured connected created current deployed done established finished green healthy initialized installed issued \
    normal ok online operational programmed provisioned reachable ready reconciled registered resolved running serving \
    stable succeed succeeded success successful successfully synced synchronised synchronized up updated valid validated";

const BUSY: &str = "applying bootstrapping building configuring creating deleting deploying finalising finalizing \
    initialising initializing installing issuing migrating modifying pausing pending preparing processing progress \
    progressing promoting provisioning queued reconciling recovering resizing restarting restoring resuming retrying \
    rolling scaling setting starting stopping submitted syncing terminating unknown updating upgrading waiting";

const BAD: &str = "aborted blocked broken conflict conflicted crash crashed degraded denied disconnected down err error \
    errored errors expired fail failed failing failure failures fatal inactive invalid lost missing offline partial \
    partially red rejected stalled terminal timeout unable unavailable unhealthy unreachable unready unrecoverable \
    unschedulable unsynced yellow";

/// Reads a name such as `ChildResourcesHealthy`, `NOT_READY` or `Cluster in healthy state`.
/// The worst word decides, so `UpgradeFailed` is bad and `ScalingUp` is busy.
pub(super) fn meaning(name: &str) -> Option<Meaning> {
    let words = words(name);
    let has = |list: &str| words.iter().any(|word| list.split(' ').any(|known| known == word));
    let is_negated = has("no non not");
    match (has(BAD), has(BUSY), has(GOOD)) {
        // `NoErrors` and `NotPending` rule one thing out, and promise nothing.
        (true, ..) | (_, true, _) if is_negated => None,
        (true, ..) => Some(Meaning::Bad),
        (_, true, _) => Some(Meaning::Busy),
        (.., true) if is_negated => Some(Meaning::Bad),
        (.., true) => Some(Meaning::Good),
        _ => None,
    }
}

/// Whether a good name, such as `Initialized`, comes too early in an object's life to show that it is ready.
pub(super) fn is_early_milestone(name: &str) -> bool {
    words(name).last().is_some_and(|last| {
        ["approved", "created", "initialized", "validated"].contains(&last.as_str())
    })
}

/// Splits at punctuation and at changes of case, into lower-case words.
pub(super) fn words(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().collect();
    let mut words = vec![String::new()];
    for (index, letter) in letters.iter().enumerate() {
        let follows_lower = index > 0 && letters[index - 1].is_lowercase();
        let precedes_lower = letters.get(index + 1).is_some_and(|next| next.is_lowercase());
        if !letter.is_alphabetic() || (letter.is_uppercase() && (follows_lower || precedes_lower)) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| letter.is_alphabetic()) {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::Meaning::{Bad, Busy, Good};
    use super::*;

    #[test]
    fn names_are_read_word_by_word() {
        for (name, expected) in [
            ("Ready", Some(Good)),
            ("DNSReady", Some(Good)),
            ("app-ready", Some(Good)),
            ("Cluster in healthy state", Some(Good)),
            ("NOT_READY", Some(Bad)),
            ("NonCompliant", Some(Bad)),
            ("PartiallyReady", Some(Bad)),
            ("ERROR, can't find it", Some(Bad)),
            ("InProgress", Some(Busy)),
            ("ScalingUp", Some(Busy)),
            ("NoErrors", None),
            ("Already", None),
            ("", None),
        ] {
            assert_eq!(meaning(name), expected, "{name}");
        }
    }
}
