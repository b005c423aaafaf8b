//! Shows an element that is inserted into a list, or removed from it, as one change.
//!
//! A comparison by position marks each later element too. The engine shows an addition at an index from
//! the new list, a removal from the old one, and any other change by comparing the two at that index. So
//! an element that has only moved needs no entry, and one that has moved and changed needs two.

use std::collections::{BTreeSet, HashSet};

use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::Kind;
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;

/// A shorter way to show the changes of one list.
#[derive(Debug, PartialEq, Eq)]
pub struct Alignment {
    pub list: Path,
    /// The indexes at which the changes from the comparison by position still hold.
    kept: BTreeSet<usize>,
    /// The added elements by their new index, and the removed ones by their old index.
    pub elements: Vec<(Path, Kind)>,
}

impl Alignment {
    /// Whether [`Alignment::elements`] take the place of the change at this path.
    pub fn supersedes(&self, path: &Path) -> bool {
        index_in(&self.list, path).is_some_and(|index| !self.kept.contains(&index))
    }
}

/// Aligns each list that has fewer changed elements that way. `changed` are the paths at which the `old`
/// inputs differ from the `new` ones by position.
pub fn align_lists(changed: &[&Path], old: &Value, new: &Value) -> Vec<Alignment> {
    let mut lists = BTreeSet::new();
    for path in changed {
        for (length, step) in path.0.iter().enumerate() {
            if matches!(step, Step::Index(_)) {
                lists.insert(Path(path.0[..length].into()));
            }
        }
    }
    // A list comes before the lists inside it.
    let mut alignments: Vec<Alignment> = Vec::new();
    for list in lists {
        if alignments.iter().any(|outer| outer.supersedes(&list)) {
            continue;
        }
        let by_position = changed.iter().filter_map(|path| index_in(&list, path)).collect();
        alignments.extend(align(list, &by_position, old, new));
    }
    alignments
}

/// `None` if the alignment would mark no fewer indexes than those that differ `by_position`.
fn align(list: Path, by_position: &BTreeSet<usize>, old: &Value, new: &Value) -> Option<Alignment> {
    let old = texts_of(list.find(old)?, "old")?;
    let new = texts_of(list.find(new)?, "new")?;
    let mut removed: BTreeSet<_> = (0..old.len()).collect();
    let mut added: BTreeSet<_> = (0..new.len()).collect();
    let mut kept = BTreeSet::new();
    for (old_index, new_index) in unchanged_elements(&old, &new) {
        removed.remove(&old_index);
        added.remove(&new_index);
        if old_index == new_index {
            kept.insert(old_index);
        }
    }
    if removed == added || removed.union(&added).count() >= by_position.len() {
        return None;
    }
    kept.extend(removed.intersection(&added));
    let element = |index: usize| Path([&list.0[..], &[Step::Index(index)]].concat());
    let mut elements = Vec::new();
    elements.extend(removed.difference(&added).map(|&index| (element(index), Kind::Delete)));
    elements.extend(added.difference(&removed).map(|&index| (element(index), Kind::Add)));
    Some(Alignment { list, kept, elements })
}

/// The old and the new index of as many elements as the two lists have in the same order.
///
/// The comparison takes longer for each difference, so it gets only the elements that both lists have.
fn unchanged_elements(old: &[String], new: &[String]) -> Vec<(usize, usize)> {
    let (old_indexes, old_shared) = shared_with(old, new);
    let (new_indexes, new_shared) = shared_with(new, old);
    let mut pairs = Vec::new();
    for operation in capture_diff_slices(Algorithm::Myers, &old_shared, &new_shared) {
        if let DiffOp::Equal { .. } = operation {
            let in_old = old_indexes[operation.old_range()].iter().copied();
            pairs.extend(in_old.zip(new_indexes[operation.new_range()].iter().copied()));
        }
    }
    pairs
}

/// The indexes and the texts of those `elements` that `others` has too.
fn shared_with<'a>(elements: &'a [String], others: &[String]) -> (Vec<usize>, Vec<&'a String>) {
    let others: HashSet<_> = others.iter().collect();
    elements.iter().enumerate().filter(|(_, element)| others.contains(element)).unzip()
}

/// Each element of a list as text. An unknown one gets a text that no element of the other `side` has.
fn texts_of(list: &Value, side: &str) -> Option<Vec<String>> {
    let text =
        |element: &Value| element.to_json().map_or_else(|_| side.into(), |json| json.to_string());
    Some(list.as_array()?.iter().map(text).collect())
}

/// The index of the element of `list` that this path leads to, or into.
fn index_in(list: &Path, path: &Path) -> Option<usize> {
    match path.0.strip_prefix(&list.0[..])?.first()? {
        Step::Index(index) => Some(*index),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    /// The changes of the list `a`, whose positional changes are at these paths.
    fn shown(old: &str, new: &str, changed: &str) -> String {
        let changed: Vec<_> = changed.split(' ').map(|path| Path::parse(path).unwrap()).collect();
        let old = yaml(&format!("a: {old}"));
        let new = yaml(&format!("a: {new}"));
        let alignments = align_lists(&changed.iter().collect::<Vec<_>>(), &old, &new);
        let is_kept = |path: &&Path| !alignments.iter().any(|list| list.supersedes(path));
        let mut shown: Vec<_> = changed.iter().filter(is_kept).map(Path::to_string).collect();
        for (path, kind) in alignments.iter().flat_map(|list| &list.elements) {
            shown.push(format!("{}{path}", if *kind == Kind::Add { "+" } else { "-" }));
        }
        shown.join(" ")
    }

    #[test]
    fn an_element_that_has_only_moved_is_no_change() {
        for (old, new, by_position, expected) in [
            ("[b, c]", "[x, b, c]", "a[0] a[1] a[2]", "+a[0]"),
            ("[x, b, c]", "[b, c]", "a[0] a[1] a[2]", "-a[0]"),
            ("[b, c, d]", "[b, '?', c, d]", "a[1] a[2] a[3]", "+a[1]"),
            ("[b, c, d, e]", "[c, d, e, b]", "a[0] a[1] a[2] a[3]", "-a[0] +a[3]"),
            ("[b, c, d]", "[y, x, c, d]", "a[0] a[1] a[2] a[3]", "a[0] +a[1]"),
            ("[b, c, d, e]", "[x, b, c, d, y]", "a[0] a[1] a[2] a[3] a[4]", "-a[3] +a[0] +a[4]"),
            ("[{v: [b, c]}]", "[{v: [x, b, c]}]", "a[0].v[0] a[0].v[1] a[0].v[2]", "+a[0].v[0]"),
            // Nothing is gained here.
            ("[b, c]", "[b, c, d]", "a[2]", "a[2]"),
            ("[b, c]", "[c, b]", "a[0] a[1]", "a[0] a[1]"),
            ("[b, c]", "[b, c]", "a[1]", "a[1]"),
        ] {
            assert_eq!(shown(old, new, by_position), expected, "{old} to {new}");
        }
    }
}
