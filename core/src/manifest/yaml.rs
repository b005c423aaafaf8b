//! Builds JSON from the events of one YAML document.

use std::borrow::Cow;
use std::collections::HashMap;

use granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, Tag};
use serde_json::Map;

use super::limits::MAX_DEPTH;
use super::problem::{LineError, Problem, line_after};
use super::scalar::{self, Hint};
use super::usage::{Size, Usage};
use k8s::object::Json;

/// Top-level values, each with the number of its first line.
pub(super) type Values = Vec<(usize, Json)>;

/// Reads the documents of one manifest, which share one limit on aliases.
pub(super) struct Reader<'a> {
    usage: &'a mut Usage,
    anchors: HashMap<usize, Node>,
    open: Vec<Collection>,
}

/// A complete value.
#[derive(Clone)]
struct Node {
    value: Json,
    size: Size,
    depth: usize,
}

struct Collection {
    node: Node,
    anchor: usize,
    /// In a map, the key whose value comes next.
    key: Option<Key>,
}

enum Key {
    Name(String),
    Merge,
}

impl<'a> Reader<'a> {
    pub fn new(usage: &'a mut Usage) -> Self {
        Self { usage, anchors: HashMap::new(), open: Vec::new() }
    }

    /// The value of each document that is not empty.
    pub fn read(&mut self, text: &str) -> Result<Values, LineError> {
        let text = with_plain_line_breaks(text)?;
        let mut options = Options::default();
        options.set_emit_comments(false);
        options.block_scalar_eof_without_line_feed = true;
        self.anchors.clear();
        let mut values = Vec::new();
        let mut first_line = 1;
        for event in Parser::new_from_str_with_options(&text, options) {
            let (event, span) = event.map_err(|error| LineError {
                line: error.marker().line().clamp(1, text.lines().count().max(1)),
                problem: match error.kind() {
                    ErrorKind::RecursionLimitExceeded => Problem::TooDeep,
                    _ => Problem::InvalidYaml(error.info().to_string()),
                },
            })?;
            let line = span.start.line();
            if self.open.is_empty() {
                first_line = line;
            }
            match self.on_event(event).map_err(|problem| LineError { line, problem })? {
                None | Some(Json::Null) => {}
                Some(value) => values.push((first_line, value)),
            }
        }
        Ok(values)
    }

    /// Returns the document's value once this event completes it.
    fn on_event(&mut self, event: Event<'_>) -> Result<Option<Json>, Problem> {
        match event {
            Event::MappingStart { anchor_id, .. } => self.begin(Map::new().into(), anchor_id),
            Event::SequenceStart { anchor_id, .. } => self.begin(Json::Array(vec![]), anchor_id),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => match self.open.pop() {
                Some(collection) => self.finish(collection.node, collection.anchor),
                None => Ok(None),
            },
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let hint = hint(style, tag.as_deref());
                if let Some(Collection { node, key: key @ None, .. }) = self.open.last_mut()
                    && node.value.is_object()
                {
                    *key = Some(match hint {
                        Hint::Plain | Hint::Merge if value == "<<" => Key::Merge,
                        _ => Key::Name(scalar::key(&value, hint)?),
                    });
                    if anchor_id != 0 {
                        self.record_anchor(&scalar_node(value, hint)?, anchor_id)?;
                    }
                    return Ok(None);
                }
                self.finish(scalar_node(value, hint)?, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let node = self.anchors.get(&anchor_id).ok_or(Problem::RecursiveAnchor)?;
                self.usage.count_copy(node.size)?;
                self.finish(node.clone(), 0)
            }
            _ => Ok(None),
        }
    }

    fn begin(&mut self, value: Json, anchor: usize) -> Result<Option<Json>, Problem> {
        if self.open.len() == MAX_DEPTH {
            return Err(Problem::TooDeep);
        }
        let node = Node { value, size: Size { values: 1, bytes: 0 }, depth: 1 };
        self.open.push(Collection { node, anchor, key: None });
        Ok(None)
    }

    fn record_anchor(&mut self, node: &Node, anchor: usize) -> Result<(), Problem> {
        self.usage.count_copy(node.size)?;
        self.anchors.insert(anchor, node.clone());
        Ok(())
    }

    fn finish(&mut self, node: Node, anchor: usize) -> Result<Option<Json>, Problem> {
        if anchor != 0 {
            self.record_anchor(&node, anchor)?;
        }
        if self.open.len() + node.depth > MAX_DEPTH {
            return Err(Problem::TooDeep);
        }
        let Some(parent) = self.open.last_mut() else { return Ok(Some(node.value)) };
        parent.node.size += node.size;
        parent.node.depth = parent.node.depth.max(node.depth + 1);
        match (&mut parent.node.value, parent.key.take()) {
            (Json::Array(items), _) => items.push(node.value),
            (Json::Object(fields), Some(Key::Name(name))) => {
                parent.node.size.bytes += name.len();
                fields.insert(name, node.value);
            }
            (Json::Object(fields), Some(Key::Merge)) => merge(fields, node.value)?,
            _ => parent.key = Some(Key::Name(scalar::key_from_value(node.value)?)),
        }
        Ok(None)
    }
}

fn scalar_node(text: Cow<'_, str>, hint: Hint) -> Result<Node, Problem> {
    Ok(Node {
        size: Size { values: 1, bytes: text.len() },
        depth: 0,
        value: scalar::value(text, hint)?,
    })
}

/// In Kubernetes' dialect `<<` overwrites the keys before it. Of several maps, the first wins.
fn merge(fields: &mut Map<String, Json>, value: Json) -> Result<(), Problem> {
    let sources = match value {
        Json::Array(sources) => sources,
        source => vec![source],
    };
    for source in sources.into_iter().rev() {
        match source {
            Json::Object(source) => fields.extend(source),
            _ => return Err(Problem::InvalidMerge),
        }
    }
    Ok(())
}

fn hint(style: ScalarStyle, tag: Option<&Tag>) -> Hint {
    let Some(tag) = tag else {
        return if matches!(style, ScalarStyle::Plain { .. }) { Hint::Plain } else { Hint::Text };
    };
    match tag.suffix_in_namespace("tag:yaml.org,2002:").as_deref() {
        Some("null") => Hint::Null,
        Some("bool") => Hint::Bool,
        Some("int") => Hint::Int,
        Some("float") => Hint::Float,
        Some("binary") => Hint::Binary,
        Some("merge") => Hint::Merge,
        _ => Hint::Text,
    }
}

/// YAML 1.1 has three line breaks that the parser, which follows 1.2, would take for text.
fn with_plain_line_breaks(text: &str) -> Result<Cow<'_, str>, LineError> {
    if text.is_ascii() {
        return Ok(text.into());
    }
    if let Some(offset) = text.find(['\u{2028}', '\u{2029}']) {
        return Err(LineError {
            line: line_after(&text.as_bytes()[..offset]),
            problem: Problem::UnicodeSeparator,
        });
    }
    Ok(text.replace('\u{85}', "\n").into())
}
