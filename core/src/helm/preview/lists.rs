//! Aligns the elements of two lists, so that one that is inserted does not make all later ones differ.

use similar::{Algorithm, DiffOp, capture_diff_slices};

use crate::pulumi::value::Value;
use crate::resource::equality::same;

/// The fields that name an element. The last two are those of Prometheus' rules.
const NAME_FIELDS: [&str; 3] = ["name", "alert", "record"];

/// What has become of one element, by its positions in the old and the new list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alignment {
    /// It may have changed, but has kept its place among the others.
    Kept {
        old: usize,
        new: usize,
    },
    Moved {
        old: usize,
        new: usize,
    },
    Added {
        new: usize,
    },
    Removed {
        old: usize,
    },
}

/// The field that names an element of a list, if it has one.
pub fn name_of(element: &Value) -> Option<&Value> {
    NAME_FIELDS.iter().map(|field| element.get(field)).find(|name| name.text().is_some())
}

/// Gives the elements of `new` in their order, and then those that only `old` has.
pub fn align(old: &[Value], new: &[Value]) -> Vec<Alignment> {
    let key = |element: &Value| {
        name_of(element).unwrap_or(element).to_json().unwrap_or_default().to_string()
    };
    let old_keys: Vec<_> = old.iter().map(key).collect();
    let new_keys: Vec<_> = new.iter().map(key).collect();
    let operations = capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys);

    let mut pairs = Pairs {
        alignments: (0..new.len()).map(|new| Alignment::Added { new }).collect(),
        is_old_paired: vec![false; old.len()],
    };
    for operation in operations.iter().filter(|operation| matches!(operation, DiffOp::Equal { .. }))
    {
        for (old, new) in operation.old_range().zip(operation.new_range()) {
            pairs.set(old, new, Alignment::Kept { old, new });
        }
    }
    for new in pairs.unpaired_new(0..new.len()) {
        let candidates = pairs.unpaired_old(0..old.len());
        if let Some(old) = candidates.into_iter().find(|old| old_keys[*old] == new_keys[new]) {
            pairs.set(old, new, Alignment::Moved { old, new });
        }
    }
    // Where some elements have taken the place of others, those that are alike have only been edited.
    for operation in
        operations.iter().filter(|operation| matches!(operation, DiffOp::Replace { .. }))
    {
        let is_one_for_one = operation.old_range().len() == 1 && operation.new_range().len() == 1;
        for new_position in pairs.unpaired_new(operation.new_range()) {
            let likeness_to = |position: &usize| likeness(&old[*position], &new[new_position]);
            let best =
                pairs.unpaired_old(operation.old_range()).into_iter().rev().max_by_key(likeness_to);
            let is_unnamed = name_of(&new[new_position]).is_none();
            let is_edit =
                |position: &usize| likeness_to(position) >= 50 || (is_one_for_one && is_unnamed);
            if let Some(old) = best.filter(is_edit) {
                pairs.set(old, new_position, Alignment::Kept { old, new: new_position });
            }
        }
    }
    let removed =
        pairs.unpaired_old(0..old.len()).into_iter().map(|old| Alignment::Removed { old });
    pairs.alignments.into_iter().chain(removed).collect()
}

struct Pairs {
    /// One for each element of the new list.
    alignments: Vec<Alignment>,
    is_old_paired: Vec<bool>,
}

impl Pairs {
    fn set(&mut self, old: usize, new: usize, alignment: Alignment) {
        self.is_old_paired[old] = true;
        self.alignments[new] = alignment;
    }

    fn unpaired_old(&self, positions: std::ops::Range<usize>) -> Vec<usize> {
        positions.filter(|old| !self.is_old_paired[*old]).collect()
    }

    fn unpaired_new(&self, positions: std::ops::Range<usize>) -> Vec<usize> {
        positions.filter(|new| matches!(self.alignments[*new], Alignment::Added { .. })).collect()
    }
}

/// How alike two elements are, in percent: maps by their equal fields, and texts by how they start.
fn likeness(old: &Value, new: &Value) -> usize {
    if let (Some(old_fields), Some(new_fields)) = (old.as_object(), new.as_object()) {
        let equal = new_fields.iter().filter(|(key, field)| same(old.get(key), field)).count();
        let percent = 100 * equal / old_fields.len().max(new_fields.len()).max(1);
        // Two variables with the same value are still two variables.
        return if name_of(old).is_some() { percent.saturating_sub(1) } else { percent };
    }
    // Arguments such as `--port=80` are the same flag if they are equal up to their value.
    let flag = |value: &Value| Some(value.as_str()?.split_once(['=', ':'])?.0.to_owned());
    if flag(old).is_some() && flag(old) == flag(new) { 100 } else { 0 }
}
