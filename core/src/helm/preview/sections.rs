//! Lays out the changes of all objects: once for those that many objects share, and shortened if they
//! would take too many lines.

use std::collections::{BTreeSet, HashMap};

use super::change::Change;
use crate::suggest::some_of;

/// A change that so many objects have is shown only once.
const MANY: usize = 3;

/// How many objects a heading names, and how many paths stand for the changes that are left out.
const MAX_NAMES: usize = 10;
const MAX_PATHS: usize = 5;

/// The changes of one object, or those that several objects share.
struct Section<'a> {
    /// The positions of the objects.
    objects: BTreeSet<usize>,
    names: String,
    changes: Vec<&'a Change>,
    is_shortened: bool,
}

impl Section<'_> {
    fn lines(&self, is_shortened: bool) -> Vec<String> {
        let mut lines = vec![format!("{}:", self.names)];
        let mut left_out = Vec::new();
        for change in &self.changes {
            let shown = if is_shortened { &change.essential_lines } else { &change.lines };
            lines.extend(shown.iter().map(|line| format!("  {line}")));
            if shown.len() < change.lines.len() {
                left_out.push(change.path.as_str());
            }
        }
        if !left_out.is_empty() {
            lines.push(format!("  and other changes in {}", some_of(&left_out, MAX_PATHS)));
        }
        lines
    }

    fn has_essentials(&self) -> bool {
        self.changes.iter().any(|change| !change.essential_lines.is_empty())
    }

    /// How many lines fewer the section takes once it is shortened. One without essentials then has none.
    fn saving(&self) -> usize {
        let shortened = if self.has_essentials() { self.lines(true).len() } else { 0 };
        self.lines(false).len().saturating_sub(shortened)
    }
}

/// The lines for the changes of these named `objects`. They are no more than `max_lines`, unless the
/// essential ones are.
pub fn lay_out(objects: &[(String, Vec<Change>)], max_lines: usize) -> Vec<String> {
    let (mut lines, folded_labels) = fold_labels(objects);
    let mut sections = group(objects, &folded_labels);

    // The sections that save the most are shortened first, so that the most objects are shown in full.
    let mut total =
        lines.len() + sections.iter().map(|section| section.lines(false).len()).sum::<usize>();
    let mut by_saving: Vec<_> =
        sections.iter_mut().map(|section| (section.saving(), section)).collect();
    by_saving.sort_by_key(|(saving, _)| std::cmp::Reverse(*saving));
    for (saving, section) in by_saving {
        if total > max_lines && saving > 0 {
            section.is_shortened = true;
            total -= saving;
        }
    }

    let mut only_named = Vec::new();
    for section in &sections {
        if section.is_shortened && !section.has_essentials() {
            only_named.push(section.names.as_str());
        } else {
            lines.extend(section.lines(section.is_shortened));
        }
    }
    if !only_named.is_empty() {
        lines.push(format!(
            "The changes of {} are left out to keep the preview short.",
            only_named.join(", ")
        ));
    }
    lines
}

/// A line for each change of a label that many objects have, and those changes.
fn fold_labels(objects: &[(String, Vec<Change>)]) -> (Vec<String>, Vec<&str>) {
    let mut labels: Vec<&str> = Vec::new();
    let mut holders: HashMap<&str, BTreeSet<usize>> = HashMap::new();
    for (position, (_, changes)) in objects.iter().enumerate() {
        for label in changes.iter().filter_map(|change| change.as_label.as_deref()) {
            if !holders.contains_key(label) {
                labels.push(label);
            }
            holders.entry(label).or_default().insert(position);
        }
    }
    labels.retain(|label| holders[label].len() >= MANY);
    let lines = labels.iter().map(|label| format!("In {} objects, {label}", holders[label].len()));
    (lines.collect(), labels)
}

/// A section for each set of many objects that share changes, and one for each object with the rest of its own.
fn group<'a>(objects: &'a [(String, Vec<Change>)], folded_labels: &[&str]) -> Vec<Section<'a>> {
    let mut holders: HashMap<&Change, BTreeSet<usize>> = HashMap::new();
    for (position, (_, changes)) in objects.iter().enumerate() {
        for change in changes {
            holders.entry(change).or_default().insert(position);
        }
    }
    let mut sections: Vec<Section<'a>> = Vec::new();
    for (position, (_, changes)) in objects.iter().enumerate() {
        for change in changes {
            let is_folded =
                change.as_label.as_deref().is_some_and(|label| folded_labels.contains(&label));
            let is_shared = holders[change].len() >= MANY;
            let is_shown_already = is_shared && holders[change].first() != Some(&position);
            if is_folded || is_shown_already {
                continue;
            }
            let owners =
                if is_shared { holders[change].clone() } else { BTreeSet::from([position]) };
            if let Some(section) =
                sections.iter_mut().rev().find(|section| section.objects == owners)
            {
                section.changes.push(change);
                continue;
            }
            let names: Vec<_> =
                owners.iter().map(|position| objects[*position].0.as_str()).collect();
            let names = some_of(&names, MAX_NAMES);
            sections.push(Section {
                objects: owners,
                names,
                changes: vec![change],
                is_shortened: false,
            });
        }
    }
    sections
}
