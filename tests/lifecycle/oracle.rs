//! Works out what should come of a change, from the program and the cluster alone.
//!
//! [`judge`] is the table of when data may go. The other functions say which data each change puts at risk, and why.

use crate::cluster::{Datum, Snapshot};
use crate::program::{Home, Item, NamespaceSource, Presence, Program};

#[derive(Clone, Debug, Default)]
pub struct Expectation {
    /// `None` if the run must succeed.
    pub failure: Option<Failure>,
    /// The data that the program asks to lose. All other data must stay.
    pub may_lose: Vec<Datum>,
    /// The items whose objects must not be deleted, or made anew.
    pub same_objects: Vec<Item>,
    /// The item that the run leaves on the cluster on purpose, and must warn of.
    pub warns_of: Option<Item>,
    /// The database's replicas afterwards, where the program does not give that number.
    pub replicas: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Failure {
    /// Whether the preview must fail too. The engine tells a provider of a delete only when it is due.
    pub in_preview: bool,
    /// Texts that the output must have.
    pub says: Vec<String>,
}

/// Why data would go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The program lowers `replicas`.
    ScaleDown,
    /// The engine deletes or replaces the resource by itself.
    EngineDeletes,
    /// The provider plans a replacement, for an immutable field or a new name.
    Replacement,
    /// A Release's chart drops the object, the program drops `replicas`, or an update takes back an edit by hand.
    SideEffect,
}

impl Expectation {
    pub fn fails(in_preview: bool, says: &[&str]) -> Expectation {
        let says = says.iter().map(|text| text.to_string()).collect();
        Expectation { failure: Some(Failure { in_preview, says }), ..Expectation::default() }
    }

    pub fn keeps_objects(items: Vec<Item>) -> Expectation {
        Expectation { same_objects: items, ..Expectation::default() }
    }
}

/// What happens when `at_risk`, the data of `item`, would go for this cause under this `guardData`.
pub fn judge(item: Item, at_risk: Vec<Datum>, cause: Cause, guard: Option<bool>) -> Expectation {
    if at_risk.is_empty() {
        return Expectation::default();
    }
    match (cause, guard) {
        (_, Some(false)) | (Cause::ScaleDown | Cause::EngineDeletes, None) => {
            Expectation { may_lose: at_risk, ..Expectation::default() }
        }
        (Cause::SideEffect, None) => Expectation { warns_of: Some(item), ..Expectation::default() },
        (Cause::Replacement, None) | (_, Some(true)) => {
            let mut says: Vec<&str> = at_risk.iter().map(|datum| datum.object.as_str()).collect();
            says.push("guardData: false");
            Expectation::fails(cause != Cause::EngineDeletes, &says)
        }
    }
}

/// The data that goes if the item's object is deleted.
pub fn lost_with(program: &Program, cluster: &Snapshot, item: Item) -> Vec<Datum> {
    if item == Item::Database && !program.database.deletes_claims_when_deleted {
        return Vec::new();
    }
    cluster.data_of(item)
}

/// The claims that go if the database is scaled to `replicas`.
pub fn lost_in_scaling(program: &Program, cluster: &Snapshot, replicas: u32) -> Vec<Datum> {
    if !program.database.deletes_claims_when_scaled {
        return Vec::new();
    }
    let mut claims = cluster.data_of(Item::Database);
    claims.retain(|claim| claim.replica.as_ref().is_some_and(|(_, number)| *number >= replicas));
    claims
}

/// Whether `helm.sh/resource-policy: keep` spares the object when its chart drops it.
pub fn is_kept_when_dropped(program: &Program, item: Item) -> bool {
    let declaration = program.item(item);
    matches!(declaration.home, Home::Chart | Home::Release)
        && declaration.resource_policy == Some("keep")
}

/// Whether Helm's rules spare the object in a destroy. An uninstall spares it for a policy of any value.
pub fn is_kept_in_destroy(program: &Program, item: Item) -> bool {
    let declaration = program.item(item);
    is_kept_when_dropped(program, item)
        || program.is_only_installed(item)
        || (declaration.home == Home::Release && declaration.resource_policy.is_some())
}

/// The item is taken out of the program, or out of its group.
pub fn removal(program: &Program, cluster: &Snapshot, item: Item) -> Expectation {
    if program.protects(item) {
        return Expectation::fails(true, &["protect"]);
    }
    if is_kept_when_dropped(program, item) {
        let warns_of = (program.item(item).home == Home::Release).then_some(item);
        return Expectation { warns_of, ..Expectation::keeps_objects(vec![item]) };
    }
    let is_in_release = program.item(item).home == Home::Release;
    let cause = if is_in_release { Cause::SideEffect } else { Cause::EngineDeletes };
    judge(item, lost_with(program, cluster, item), cause, program.guard(item))
}

/// A field of the item changes that can't be updated, or its name does.
pub fn replacement(program: &Program, cluster: &Snapshot, item: Item) -> Expectation {
    if program.item(item).home == Home::Release {
        // Helm replaces nothing, so the server refuses the upgrade.
        return Expectation::fails(true, &[]);
    }
    // A StatefulSet under a new name starts on empty disks, whatever its retention policy.
    let at_risk = if program.item(item).is_auto_named {
        cluster.data_of(item)
    } else {
        lost_with(program, cluster, item)
    };
    let verdict = judge(item, at_risk, Cause::Replacement, program.guard(item));
    if program.protects(item) && verdict.failure.is_none() {
        return Expectation::fails(true, &["protect"]);
    }
    verdict
}

/// `up --replace` of an item that is a resource of its own.
pub fn forced_replacement(program: &Program, cluster: &Snapshot, item: Item) -> Expectation {
    let declaration = program.item(item);
    if program.protects(item) {
        return Expectation::fails(true, &["protect"]);
    }
    let at_risk = lost_with(program, cluster, item);
    let verdict = judge(item, at_risk, Cause::EngineDeletes, program.guard(item));
    if declaration.is_auto_named || declaration.delete_before_replace {
        return verdict;
    }
    // The new object finds its name taken, unless a preview has already refused for the guard.
    let says: &[&str] = if verdict.failure.is_some() { &[] } else { &["deleteBeforeReplace"] };
    Expectation::fails(false, says)
}

/// `up --replace` of the Namespace, in a program that guards nothing.
pub fn namespace_replacement(program: &Program, cluster: &Snapshot) -> Expectation {
    let is_protected_inside = |item: Item| item != Item::Crd && program.protects(item);
    let mut expectation = if Item::ALL.into_iter().any(is_protected_inside) {
        Expectation::fails(false, &[])
    } else {
        Expectation::default()
    };
    expectation.may_lose = cluster.data();
    expectation
        .may_lose
        .retain(|datum| datum.holder.is_some_and(|item| !is_protected_inside(item)));
    expectation
}

/// Whether the outcome of a destroy depends on the order of two deletes: of a guarded CRD, and of the
/// unguarded Namespace that has its objects.
pub fn destroy_is_a_race(program: &Program) -> bool {
    program.namespace == NamespaceSource::Created && program.guard(Item::Crd) == Some(true)
}

pub fn destroy(program: &Program, cluster: &Snapshot) -> Expectation {
    let mut expectation = Expectation::default();
    let mut must_stay = Vec::new();
    for item in Item::ALL {
        let declaration = program.item(item);
        if program.declares(item) && !is_kept_in_destroy(program, item) {
            let at_risk = lost_with(program, cluster, item);
            let is_guarded = program.guard(item) == Some(true) && !at_risk.is_empty();
            if is_guarded || program.protects(item) {
                // Without a preview, the engine deletes the other resources all the same. The first refusal may
                // end the run, so no particular object has to be named.
                let guards_anything =
                    Item::ALL.into_iter().any(|item| program.guard(item) == Some(true));
                let reasons: &[&str] = match (program.protects_anything(), guards_anything) {
                    (true, true) => &[],
                    (true, false) => &["protect"],
                    (false, _) => &["guardData: false"],
                };
                expectation.failure = Expectation::fails(false, reasons).failure;
                must_stay.push(item);
            } else {
                expectation.may_lose.extend(at_risk);
            }
        }
        // A claim that stays, for its data or for its resource policy, keeps its Namespace.
        let has_claims = item.is_claim() || item == Item::Database;
        let is_kept = program.declares(item) && is_kept_in_destroy(program, item);
        if has_claims && (is_kept || declaration.presence == Presence::LeftBehind) {
            must_stay.push(item);
        }
    }
    if program.namespace == NamespaceSource::Created {
        // The objects of a CRD are in the Namespace, whatever protects the CRD itself.
        must_stay.retain(|item| *item != Item::Crd);
        let goes_with_namespace =
            |datum: &Datum| datum.holder.is_some_and(|item| !must_stay.contains(&item));
        expectation.may_lose.extend(cluster.data().into_iter().filter(goes_with_namespace));
    }
    expectation
}
