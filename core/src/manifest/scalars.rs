//! Visits the scalars of a YAML text without building its value, for a large text of which little is needed.

use std::borrow::Cow;

use granit_parser::{Event, Options, Parser};

/// One step on the way from the top of a document to a value.
#[derive(Debug, PartialEq, Eq)]
pub enum Step<'a> {
    Key(Cow<'a, str>),
    Item(usize),
    /// The parser is in a map, before its next key. No visitor sees this.
    BeforeKey,
}

/// Calls `visit` with the path and the text of each scalar, in order. An alias has no text. This stops
/// and returns `None` if the text is not valid YAML, if a key is no scalar, or if `visit` returns `None`.
pub fn each_scalar(
    text: &str,
    mut visit: impl FnMut(&[Step<'_>], Option<&str>) -> Option<()>,
) -> Option<()> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let mut path = Vec::new();
    for event in Parser::new_from_str_with_options(text, options) {
        let expects_key = path.last() == Some(&Step::BeforeKey);
        match event.ok()?.0 {
            Event::Scalar { value, .. } if expects_key => {
                *path.last_mut()? = Step::Key(value);
                continue;
            }
            Event::MappingStart { .. } | Event::SequenceStart { .. } | Event::Alias { .. }
                if expects_key =>
            {
                return None;
            }
            Event::MappingStart { .. } => {
                path.push(Step::BeforeKey);
                continue;
            }
            Event::SequenceStart { .. } => {
                path.push(Step::Item(0));
                continue;
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(path.pop()),
            Event::Scalar { value, .. } => visit(&path, Some(&value))?,
            Event::Alias { .. } => visit(&path, None)?,
            _ => continue,
        }
        // A value is complete, so the collection that it is in goes on to its next one.
        match path.last_mut() {
            Some(Step::Item(index)) => *index += 1,
            Some(step) => *step = Step::BeforeKey,
            None => {}
        }
    }
    Some(())
}
