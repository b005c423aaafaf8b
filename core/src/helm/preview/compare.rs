//! Compares two manifests of one object, and describes each field that differs.

use k8s::object::Json;

use super::change::{Change, Mask};
use super::lists::{Alignment, align, name_of};
use super::{crd, essential, texts};
use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::resource::state::{gvk_of, is_crd};

const SECRET: &str = "[secret]";
const NONE: &str = "(none)";

/// The fields that are shown of an object that an upgrade adds.
const SHOWN_OF_NEW_OBJECT: [&str; 5] = ["image", "ports", "roleRef", "subjects", "aggregationRule"];

/// The fields by which a pod gets rights on its node. They are shown too, unless they are false.
const PRIVILEGES: [&str; 5] = ["privileged", "hostNetwork", "hostPID", "hostIPC", "hostPath"];

static NULL: Value = Value::Null;

/// The changes from one manifest of an object to another.
pub fn changes_between(old: &Value, new: &Value, mask: Mask<'_>) -> Vec<Change> {
    let mut comparison = Comparison::of(new, mask);
    let has_secret_spec = old.get("spec").contains_secret() || new.get("spec").contains_secret();
    if is_crd(new) && !has_secret_spec {
        comparison.changes = crd::summary(old, new);
        let (old, new) = crd::without_what_is_summed_up(old, new);
        comparison.compare(&Field::root(&old, &new));
    } else {
        comparison.compare(&Field::root(old, new));
    }
    comparison.changes
}

/// The images, permissions and ports of an object that an upgrade adds.
pub fn essentials_of_new_object(object: &Value, mask: Mask<'_>) -> Vec<Change> {
    let mut comparison = Comparison::of(object, mask);
    if !is_crd(object) {
        comparison.list_essentials(&mut Path::default(), object);
    }
    comparison.changes
}

/// One place in the two manifests. A side that lacks it is null.
#[derive(Clone)]
struct Field<'a> {
    path: Path,
    old: &'a Value,
    new: &'a Value,
    /// Whether a part of the old manifest above this place is secret.
    is_in_old_secret: bool,
    /// The name of the nearest element of a list that this place is in, such as a variable's.
    element_name: Option<&'a str>,
}

impl<'a> Field<'a> {
    fn root(old: &'a Value, new: &'a Value) -> Self {
        Self { path: Path::default(), old, new, is_in_old_secret: false, element_name: None }
    }

    fn child(&self, step: Step, old: &'a Value, new: &'a Value) -> Self {
        let mut path = self.path.clone();
        path.0.push(step);
        Self { path, old, new, is_in_old_secret: self.hides_old(), element_name: self.element_name }
    }

    fn hides_old(&self) -> bool {
        self.is_in_old_secret || self.old.is_secret()
    }
}

struct Comparison<'a> {
    mask: Mask<'a>,
    is_all_essential: bool,
    is_role: bool,
    changes: Vec<Change>,
}

impl<'a> Comparison<'a> {
    fn of(object: &Value, mask: Mask<'a>) -> Self {
        let is_role =
            gvk_of(object).is_some_and(|gvk| gvk.group_kind().0 == "rbac.authorization.k8s.io");
        Self {
            mask,
            is_all_essential: essential::is_whole_object(object),
            is_role,
            changes: Vec::new(),
        }
    }

    /// Adds the deepest fields at or inside this one that differ. It does not look into a secret of the
    /// new manifest, whose keys may be secret too.
    fn compare(&mut self, field: &Field<'_>) {
        // A Role's new verb means nothing without the resources of its rule.
        let is_rule =
            self.is_role && matches!(&field.path.0[..], [Step::Key(key), _] if key == "rules");
        match (field.old.plain(), field.new) {
            (Value::Object(_), Value::Object(_)) if !is_rule => self.compare_maps(field),
            (Value::Array(old), Value::Array(new)) => self.compare_lists(field, old, new),
            (old, new) if old.to_json() == new.to_json() => {}
            _ => self.add_change(field),
        }
    }

    fn compare_maps(&mut self, field: &Field<'_>) {
        for (key, new) in field.new.as_object().into_iter().flatten() {
            self.compare(&field.child(Step::Key(key.clone()), field.old.get(key), new));
        }
        for (key, old) in field.old.as_object().into_iter().flatten() {
            if field.new.as_object().is_some_and(|new| !new.contains_key(key)) {
                let shown_key = if field.hides_old() { "*".into() } else { key.clone() };
                self.compare(&field.child(Step::Key(shown_key), old, &NULL));
            }
        }
    }

    fn compare_lists<'v>(&mut self, field: &Field<'v>, old: &'v [Value], new: &'v [Value]) {
        // An image or an argument says which container it is of, and a value does not say which variable.
        let has_containers =
            matches!(field.path.key_from_end(0), Some("containers" | "initContainers"));
        for alignment in align(old, new) {
            let (old_position, position) = match alignment {
                Alignment::Added { new: position } => {
                    self.add_change(&field.child(Step::Index(position), &NULL, &new[position]));
                    continue;
                }
                Alignment::Removed { old: position } => {
                    self.add_change(&field.child(Step::Index(position), &old[position], &NULL));
                    continue;
                }
                Alignment::Kept { old, new } | Alignment::Moved { old, new } => (old, new),
            };
            let mut element =
                field.child(Step::Index(position), &old[old_position], &new[position]);
            let name =
                name_of(element.new).filter(|name| !name.is_secret() && !element.new.is_secret());
            if !has_containers && let Some(name) = name {
                element.element_name = name.as_str();
            }
            if matches!(alignment, Alignment::Moved { .. }) {
                self.add_line(&element, &format!("moved from [{old_position}]"), false);
            }
            self.compare(&element);
        }
    }

    fn add_change(&mut self, field: &Field<'_>) {
        // Where the new value is secret, the old one came from the same template, and is hidden too.
        let hides_old = !field.old.is_null() && (field.hides_old() || field.new.is_secret());
        if !hides_old && self.add_change_of_long_text(field) {
            return;
        }
        let old =
            if hides_old { SECRET.into() } else { self.show(&hidden_like(field.old, field.new)) };
        let new = self.show(field.new);
        let is_essential =
            essential::is_in(&old) || essential::is_in(&new) || self.is_essential(&field.path);
        let shorten = |text: &str| match (self.is_all_essential, is_essential) {
            (true, _) if field.new.as_str().is_none() && field.old.as_str().is_none() => {
                text.into()
            }
            (_, true) => texts::essential_parts(text),
            _ => texts::cut(text),
        };
        self.add_line(field, &format!("{} => {}", shorten(&old), shorten(&new)), is_essential);
    }

    /// If each side is a text or absent, and one is long, adds its changed lines and returns true.
    fn add_change_of_long_text(&mut self, field: &Field<'_>) -> bool {
        let text = |value: &Value| match value {
            Value::String(text) => Some((self.mask)(text)),
            Value::Null => Some(String::new()),
            _ => None,
        };
        let (Some(old), Some(new)) = (text(field.old), text(field.new)) else { return false };
        if !texts::is_long(&old) && !texts::is_long(&new) {
            return false;
        }
        if old == new {
            self.add_line(field, &format!("{SECRET} => {SECRET}"), false);
            return true;
        }
        let path = field.path.to_string();
        let heading = format!("{path}{}:", self.name_in_brackets(field));
        let mut lines = vec![heading.clone()];
        let mut essential_lines = vec![heading];
        for line in texts::changed_lines(&old, &new, essential::is_in(&path)) {
            lines.push(format!("  {}", line.text));
            if line.is_essential {
                essential_lines.push(format!("  {}", line.text));
            }
        }
        if essential_lines.len() == 1 {
            essential_lines.clear();
        }
        self.changes.push(Change { path, lines, essential_lines, as_label: None });
        true
    }

    /// Adds the line `path: what`.
    fn add_line(&mut self, field: &Field<'_>, what: &str, is_essential: bool) {
        let path = &field.path;
        let line = format!("{path}: {what}{}", self.name_in_brackets(field));
        let mut change =
            Change::of_line(path.to_string(), line, is_essential || self.is_essential(path));
        if let (Some("metadata"), Some("labels"), Some(key)) =
            (path.key_from_end(2), path.key_from_end(1), path.key_from_end(0))
        {
            change.as_label = Some(format!("{}: {what}", Path::of(&["metadata", "labels", key])));
        }
        self.changes.push(change);
    }

    fn is_essential(&self, path: &Path) -> bool {
        // An operator takes the tag of an image from a field such as `spec.version`.
        let is_version = path.key_from_end(0) == Some("version");
        self.is_all_essential || is_version || essential::is_in(&path.to_string())
    }

    fn name_in_brackets(&self, field: &Field<'_>) -> String {
        let name = field.element_name.filter(|_| field.path.key_from_end(0) != Some("name"));
        name.map(|name| format!(" ({})", (self.mask)(name))).unwrap_or_default()
    }

    /// Adds a line for each image, each list of ports, and each rule, subject or privilege at or under `path`.
    fn list_essentials(&mut self, path: &mut Path, value: &Value) {
        let is_rule = self.is_role && matches!(&path.0[..], [Step::Key(key), _] if key == "rules");
        let key = path.key_from_end(0).unwrap_or_default();
        let adds_capabilities = key == "add" && path.key_from_end(1) == Some("capabilities");
        let is_privilege = (PRIVILEGES.contains(&key) || adds_capabilities)
            && !value.is_null()
            && value.as_bool() != Some(false);
        if is_rule || is_privilege || SHOWN_OF_NEW_OBJECT.contains(&key) {
            let line = format!("{path}: {}", self.show(value));
            self.changes.push(Change::of_line(path.to_string(), line, true));
            return;
        }
        match value {
            Value::Object(fields) => {
                for (key, field) in fields {
                    path.within(Step::Key(key.clone()), |path| self.list_essentials(path, field));
                }
            }
            Value::Array(elements) => {
                for (index, element) in elements.iter().enumerate() {
                    path.within(Step::Index(index), |path| self.list_essentials(path, element));
                }
            }
            _ => {}
        }
    }

    /// A value on one line, like JSON, with `[secret]` in the place of each secret.
    fn show(&self, value: &Value) -> String {
        let quote = |text: &str| Json::from((self.mask)(text)).to_string();
        match value {
            Value::Null => NONE.into(),
            Value::Secret(_) => SECRET.into(),
            Value::String(text) => quote(text),
            Value::Array(elements) => {
                let elements: Vec<_> = elements.iter().map(|element| self.show(element)).collect();
                format!("[{}]", elements.join(", "))
            }
            Value::Object(fields) => {
                let show_field = |(key, field): (&String, &Value)| {
                    format!("{}: {}", (self.mask)(key), self.show(field))
                };
                let fields: Vec<_> = fields.iter().map(show_field).collect();
                format!("{{{}}}", fields.join(", "))
            }
            other => (self.mask)(&other.to_json().unwrap_or_default().to_string()),
        }
    }
}

/// The `old` value, with each part of it secret that is so in the `new` one.
fn hidden_like(old: &Value, new: &Value) -> Value {
    let mut old = old.clone();
    if !old.is_null() {
        crate::resource::state::copy_secrets(&mut old, new);
    }
    old
}
