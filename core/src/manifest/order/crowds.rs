//! Turns the graph into dependencies between objects, each of which is a URN in the state.
//!
//! Where many objects need many others, one object of a kind stands in for the rest: the others
//! reach their needs through it, or are reached through it. The order holds for creates and for
//! deletes. It takes one of the same kind because the engine orders only the deletes of objects that
//! depend on each other directly, and a kind tends to leave a program together.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::Stage;
use super::fields::{CRD, RBAC_GROUP};
use super::graph::{Graph, is_crowd, needs_first};
use super::set::ObjectSet;

/// For each object, the objects that it depends on.
pub(super) fn dependencies(set: &ObjectSet<'_>, graph: &Graph) -> Vec<Vec<usize>> {
    let order = needs_first(graph.needs());
    let ranks = LazyCell::new(|| graph.ranks());
    let mut needs = vec![Vec::new(); order.len()];
    // For each junction: the objects that need it directly, and how many need it at all.
    let (mut members, mut demand) = (needs.clone(), vec![0usize; order.len()]);
    for &node in order.iter().rev() {
        for &need in &graph.needs()[node] {
            match (graph.is_junction(node), graph.is_junction(need)) {
                (true, true) => demand[need] = demand[need].saturating_add(demand[node]),
                (false, true) => members[need].push(node),
                (_, false) => needs[node].push(need),
            }
            demand[need] = demand[need].saturating_add(usize::from(!graph.is_junction(node)));
        }
    }

    for junction in order.into_iter().filter(|it| graph.is_junction(*it) && demand[*it] > 0) {
        let inner = graph.needs()[junction].iter().filter(|need| graph.is_junction(**need));
        let all = inner.chain([&junction]).flat_map(|node| &needs[*node]);
        let mut fewer = Vec::new();
        for mut kind in by_kind(set, all) {
            if is_crowd(demand[junction], kind.len())
                && let Some(last) = stand_ins(set, &kind).max_by_key(|it| ranks[*it])
            {
                let is_before = |it: &mut usize| ranks[*it] < ranks[last] && can_stand_in(set, *it);
                needs[last].extend(kind.extract_if(.., is_before));
            }
            fewer.extend(kind);
        }
        for kind in by_kind(set, &members[junction]) {
            let first = match is_crowd(kind.len(), fewer.len()) {
                true => stand_ins(set, &kind).min_by_key(|it| ranks[*it]),
                false => None,
            };
            for member in kind {
                match first.filter(|first| ranks[*first] < ranks[member]) {
                    Some(first) => needs[member].push(first),
                    None => needs[member].extend(&fewer),
                }
            }
        }
        needs[junction] = fewer;
    }

    needs.truncate(set.members.len());
    for needs in &mut needs {
        needs.sort_unstable();
        needs.dedup();
    }
    needs
}

/// Each object once.
fn by_kind<'a>(
    set: &ObjectSet<'_>,
    objects: impl IntoIterator<Item = &'a usize>,
) -> Vec<Vec<usize>> {
    let mut objects: Vec<_> = objects.into_iter().copied().collect();
    objects.sort_unstable();
    objects.dedup();
    let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    objects.into_iter().for_each(|object| kinds.entry(set.kind(object)).or_default().push(object));
    kinds.into_values().collect()
}

fn stand_ins(set: &ObjectSet<'_>, objects: &[usize]) -> impl Iterator<Item = usize> {
    objects.iter().copied().filter(|object| can_stand_in(set, *object))
}

/// Whether the object is ready once it is written. Any other may be waiting for one that would wait for it.
fn can_stand_in(set: &ObjectSet<'_>, object: usize) -> bool {
    let (member, kind) = (set.members[object], set.kind(object));
    let is_ready_at_once = match kind {
        CRD | (RBAC_GROUP, _) | ("", "ConfigMap" | "ServiceAccount") => true,
        ("", "Secret") => !member.object.is_token,
        _ => set.is_custom(kind),
    };
    is_ready_at_once && !member.has_own_wait && member.stage == Stage::Main
}
