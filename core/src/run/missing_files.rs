//! Keeps the children of a ConfigGroup while one of its patterns matches no file. They may have come from
//! files that are only missing, as after a failed download.
//!
//! The group compares its children with the stack's state, so that the preview fails as well as the update. A
//! child's URN does not say which group it belongs to, so each group lists its children in its outputs. Where
//! that leaves a doubt, the Delete of each resource that may have been the group's child is refused instead.

use std::collections::HashSet;

use super::{IncompleteGroup, RunState};
use crate::component::Children;
use crate::pulumi::urn::Urn;
use crate::pulumi::value::{Map, Value};

/// The output of a ConfigGroup that lists the URNs of its children.
pub const CHILDREN: &str = "__children";

/// What the engine would delete of a ConfigGroup that has a pattern which matches no file.
#[derive(Debug, PartialEq, Eq)]
pub enum Dropped {
    Nothing,
    /// The URNs of those children.
    Children(Vec<String>),
    /// The state does not tell the group's children from those of other groups.
    Unknown,
}

impl RunState {
    /// One of the `files` of the ConfigGroup with this URN is a pattern that matches no file.
    pub fn note_unmatched_pattern(&mut self, urn: &str, pattern: &str) {
        let group = IncompleteGroup { pattern: pattern.into(), ..IncompleteGroup::default() };
        self.incomplete_groups.entry(urn.into()).or_insert(group);
    }

    /// The component with this URN has these children, whose names start with this `resourcePrefix`.
    pub fn note_children_of_group(&mut self, urn: &str, prefix: &str, children: &Children) {
        let Some(group) = self.incomplete_groups.get_mut(urn) else { return };
        group.prefix = prefix.into();
        for child in &children.members {
            for token in child.aliases.iter().chain([&child.token]) {
                group.children.insert((token.clone(), child.name.clone()));
            }
        }
    }

    /// The first pattern of this ConfigGroup that matches no file.
    pub fn unmatched_pattern_of_group(&self, urn: &str) -> Option<&str> {
        self.incomplete_groups.get(urn).map(|group| group.pattern.as_str())
    }

    /// A pattern that matches no file, if this resource may have left a ConfigGroup that has one.
    pub fn unmatched_pattern_of(&self, urn: &str) -> Option<&str> {
        let mut groups = self.incomplete_groups.iter();
        let (_, group) =
            groups.find(|(group_urn, group)| group.may_have_dropped(group_urn, urn))?;
        Some(&group.pattern)
    }

    /// Compares the ConfigGroup of this URN with the `stack`, which has the `outputs` of each resource by its URN.
    pub fn compare_group_with_stack(&mut self, urn: &str, stack: &Map) -> Dropped {
        match self.incomplete_groups.get_mut(urn) {
            Some(group) => group.compare_with_stack(urn, stack),
            None => Dropped::Nothing,
        }
    }
}

impl IncompleteGroup {
    /// Whether `urn` is one that a child of this group could have, and the group has no such child now.
    fn may_have_dropped(&self, group_urn: &str, urn: &str) -> bool {
        let Urn { token, name, .. } = Urn::parse(urn);
        urn.starts_with(&format!("{}${token}::", without_name(group_urn)))
            && (self.prefix.is_empty() || name.starts_with(&format!("{}:", self.prefix)))
            && !self.children.contains(&(token.into(), name.into()))
            && !self.children_of_others.contains(urn)
    }

    fn compare_with_stack(&mut self, group_urn: &str, stack: &Map) -> Dropped {
        let is_sibling =
            |urn: &str| urn != group_urn && without_name(urn) == without_name(group_urn);
        let siblings: Vec<_> = stack.iter().filter(|(urn, _)| is_sibling(urn)).collect();
        let stored_group = stack.get(group_urn);
        let own_children: HashSet<_> = stored_group.into_iter().flat_map(listed_children).collect();
        let has_shared_prefix = self.prefix != Urn::parse(group_urn).name;
        let others: Vec<&str> = match stored_group {
            // A group that the state lacks may have been renamed, and a sibling may be its old self.
            None => Vec::new(),
            // A sibling that this run has come to no longer lists the children that it is about to lose.
            Some(group) if has_shared_prefix && has_list(group) && !siblings.is_empty() => {
                stack.keys().map(String::as_str).collect()
            }
            Some(_) => siblings.iter().flat_map(|(_, sibling)| listed_children(sibling)).collect(),
        };
        self.children_of_others = others
            .into_iter()
            .filter(|urn| !own_children.contains(urn))
            .map(String::from)
            .collect();

        let (dropped, in_doubt): (Vec<_>, Vec<_>) = stack
            .keys()
            .filter(|urn| self.may_have_dropped(group_urn, urn))
            .cloned()
            .partition(|urn| siblings.is_empty() || own_children.contains(urn.as_str()));
        if !dropped.is_empty() {
            Dropped::Children(dropped)
        } else if !in_doubt.is_empty() {
            Dropped::Unknown
        } else {
            Dropped::Nothing
        }
    }
}

/// A URN up to the resource's name, which is all that a child's URN has of its parent's.
fn without_name(urn: &str) -> &str {
    urn.strip_suffix(&format!("::{}", Urn::parse(urn).name)).unwrap_or(urn)
}

/// A group that only the Go provider has written has no list of its children.
fn has_list(stored_group: &Value) -> bool {
    stored_group.at(&["outputs", CHILDREN]).as_array().is_some()
}

fn listed_children(stored_group: &Value) -> impl Iterator<Item = &str> {
    let urns = stored_group.at(&["outputs", CHILDREN]).as_array().unwrap_or_default();
    urns.iter().filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::component::Child;

    fn group(name: &str) -> String {
        format!("urn:pulumi:dev::app::kubernetes:yaml/v2:ConfigGroup::{name}")
    }

    fn child(name: &str) -> String {
        format!("urn:pulumi:dev::app::kubernetes:yaml/v2:ConfigGroup$kubernetes:a/v1:Thing::{name}")
    }

    /// The group `all` now has only the child `kept`, which has moved to another API version.
    fn run_with_prefix(prefix: &str, kept: &str) -> RunState {
        let kept = Child {
            token: "kubernetes:a/v2:Thing".into(),
            name: kept.into(),
            aliases: vec!["kubernetes:a/v1:Thing".into()],
            inputs: Value::Null,
            retain_on_delete: false,
            needs: Vec::new(),
            is_slow: false,
        };
        let mut run = RunState::default();
        run.note_unmatched_pattern(&group("all"), "*.yaml");
        let children = Children { members: vec![kept], listing: vec![0] };
        run.note_children_of_group(&group("all"), prefix, &children);
        run
    }

    type StoredGroup<'a> = (&'a str, Option<&'a [&'a str]>);

    /// A stack with these groups, each with the children that it lists, and with these children.
    fn stack(groups: &[StoredGroup<'_>], children: &[&str]) -> Map {
        let mut stack: Map = children.iter().map(|name| (child(name), Value::object())).collect();
        for (name, listed) in groups {
            let urns = listed.map(|names| names.iter().map(|name| child(name)).collect::<Vec<_>>());
            stack.insert(group(name), json!({"outputs": {CHILDREN: urns}}).into());
        }
        stack
    }

    #[test]
    fn without_a_prefix_the_lists_of_children_say_whose_a_resource_was() {
        let only_x = || Dropped::Children(vec![child("x")]);
        let cases: [(&[StoredGroup<'_>], Dropped); 7] = [
            (&[("all", None)], only_x()),
            (&[("all", Some(&["kept", "x"])), ("other", None)], only_x()),
            (&[("all", Some(&["kept", "deleted"])), ("other", Some(&["x"]))], Dropped::Nothing),
            // The other group has just dropped `x`.
            (&[("all", Some(&["kept"])), ("other", Some(&[]))], Dropped::Nothing),
            (&[("all", None), ("other", Some(&["x"]))], Dropped::Nothing),
            (&[("old name", Some(&["kept", "x"]))], Dropped::Unknown),
            (&[("all", None), ("other", Some(&[]))], Dropped::Unknown),
        ];
        for (groups, expected) in cases {
            let mut run = run_with_prefix("", "kept");
            let dropped =
                run.compare_group_with_stack(&group("all"), &stack(groups, &["kept", "x"]));
            assert_eq!(dropped, expected, "{groups:?}");
            let refuses_delete = run.unmatched_pattern_of(&child("x")).is_some();
            assert_eq!(refuses_delete, expected != Dropped::Nothing, "{groups:?}");
        }
    }

    #[test]
    fn a_child_with_the_groups_name_is_kept_even_if_a_killed_run_has_not_listed_it() {
        let mut run = run_with_prefix("all", "all:kept");
        let groups: [StoredGroup<'_>; 2] = [("all", Some(&["all:kept"])), ("other", None)];
        run.compare_group_with_stack(&group("all"), &stack(&groups, &["all:x", "other:x"]));
        assert_eq!(run.unmatched_pattern_of(&child("all:x")), Some("*.yaml"));
        assert_eq!(run.unmatched_pattern_of(&child("other:x")), None);
    }
}
