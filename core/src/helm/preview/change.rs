//! One changed field, as a preview shows it.

use super::essential;

/// Hides the text of secrets inside other values.
pub type Mask<'a> = &'a dyn Fn(&str) -> String;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    pub path: String,
    pub lines: Vec<String>,
    /// Those of the `lines` that stay if the preview is too long.
    pub essential_lines: Vec<String>,
    /// For a label: the change as it reads on the object itself, also if it is in a pod template.
    pub as_label: Option<String>,
}

impl Change {
    pub fn of_line(path: String, line: String, is_essential: bool) -> Self {
        let essential_lines = if is_essential { vec![line.clone()] } else { Vec::new() };
        Self { path, lines: vec![line], essential_lines, as_label: None }
    }

    /// A field that a write puts back. Its values are not known here.
    pub fn of_repair(path: &str) -> Self {
        Self::of_line(path.into(), path.into(), essential::is_in(path))
    }
}
