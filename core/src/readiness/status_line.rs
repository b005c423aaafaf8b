//! The one line that the engine shows beside a resource while it waits.
//!
//! The engine's own columns take 70 to 95 of a terminal's 120, and it cuts off what does not fit. So the
//! line starts with the cause, and the less a part says, the later it comes.

use std::fmt;

use k8s::object::ObjectRef;

use super::verdict::Severity;

/// A cause is cut to this many characters. The warning and the error have all of it.
const CAUSE_WIDTH: usize = 80;
/// A detail is left out of a line that it would make longer than this.
const LINE_WIDTH: usize = 110;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StatusLine {
    /// How bad the cause is. It is `None` for a line that only reports progress.
    severity: Option<Severity>,
    first: String,
    /// The kind and name of the object, for a resource that has many. It is never left out.
    object: Option<String>,
    details: Vec<String>,
}

impl StatusLine {
    /// A line that starts with how far the object has come.
    pub fn progress(text: impl Into<String>) -> Self {
        Self { severity: None, first: text.into(), object: None, details: Vec::new() }
    }

    /// A line that starts with why the object gets no further.
    pub fn cause(severity: Severity, text: &str) -> Self {
        let mut first: String = text.chars().take(CAUSE_WIDTH).collect();
        if first.len() < text.len() {
            first.push('…');
        }
        Self { severity: Some(severity), first, object: None, details: Vec::new() }
    }

    pub fn with_details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    /// Sorts the lines of many objects, so that the one with the worst cause comes first.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.severity.is_none(), self.severity)
    }

    /// The line with the name of its object, for a resource that has many, such as a Release.
    pub fn naming(mut self, object: &ObjectRef) -> Self {
        self.object = Some(format!("{} {}", object.gvk.kind, object.name));
        self
    }

    /// The line with a count of the resource's objects that are ready, after the name of its own.
    pub fn counting(mut self, ready: usize, total: usize) -> Self {
        self.details.insert(0, format!("{ready} of {total} objects ready"));
        self
    }
}

impl fmt::Display for StatusLine {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let mut line = self.first.clone();
        if let Some(object) = &self.object {
            line = format!("{line}; {object}");
        }
        for detail in &self.details {
            let longer = format!("{line}; {detail}");
            if longer.chars().count() <= LINE_WIDTH {
                line = longer;
            }
        }
        formatter.write_str(&line)
    }
}
