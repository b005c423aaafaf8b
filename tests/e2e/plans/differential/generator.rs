//! Makes objects, and sequences of edits to them, from `kinds.yaml` and a seed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::harness::objects::{self, With};

const CUSTOM_KINDS: usize = 6;
const STEPS: usize = 9;

pub struct Kind {
    pub base: Value,
    /// Each path, with the values that it may get.
    fields: Vec<(String, Vec<Value>)>,
    whole: Vec<String>,
    pub theirs: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    ServerSide,
    ClientSide,
    /// Server-side apply, of an object that Helm made.
    Imported,
    Patch,
}

#[derive(Clone, Debug)]
pub enum Step {
    /// The program sets these fields, or with `None` stops setting them.
    Edit(Vec<(String, Option<Value>)>),
    /// Somebody sets a field with kubectl, and the next `up` refreshes.
    ByHand(String, Value),
    /// A controller adds fields of its own.
    ByController,
    ToServerSide,
}

#[derive(Clone)]
pub struct Case {
    pub kind: Arc<Kind>,
    pub mode: Mode,
    pub steps: Vec<Step>,
}

/// The fields that a program sets.
pub type Choices = BTreeMap<String, Value>;

pub struct Generator {
    random: Rng,
    pub crds: Vec<Value>,
    kinds: Vec<Arc<Kind>>,
    made: usize,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let table =
            provider_core::manifest::read_value("kinds.yaml", include_str!("kinds.yaml")).unwrap();
        let mut entries = table["kinds"].as_array().unwrap().clone();
        let custom =
            (0..CUSTOM_KINDS).map(|index| custom_kind(&mut random, index, &table["properties"]));
        let crds = custom.map(|(crd, entry)| (entries.push(entry), crd).1).collect();
        let kind = |entry: &Value| {
            let mut fields = prefixed("", &entry["fields"]);
            fields.extend(prefixed("metadata/", &table["metadata"]));
            let mut whole: Vec<String> =
                serde_json::from_value(entry["whole"].clone()).unwrap_or_default();
            if let Some(pod) = entry["pod"].as_str() {
                fields.extend(prefixed(&format!("{pod}/"), &table["pod"]));
                whole.extend(
                    ["tolerations", "containers/=main/args"].map(|it| format!("{pod}/{it}")),
                );
            }
            Arc::new(Kind {
                base: entry["base"].clone(),
                fields,
                whole,
                theirs: entry["theirs"].clone(),
            })
        };
        Self { crds, kinds: entries.iter().map(kind).collect(), random, made: 0 }
    }

    /// Takes the kinds in turn.
    pub fn case(&mut self) -> Case {
        use Mode::*;
        let kind = self.kinds[self.made % self.kinds.len()].clone();
        self.made += 1;
        let mode = self
            .random
            .choice([ServerSide, ServerSide, ClientSide, ClientSide, Imported, Patch])
            .unwrap();
        let (mut steps, mut set) = (Vec::new(), Vec::<String>::new());
        for number in 0..STEPS {
            // Half of the edits go back to a field that has had one.
            let field = |random: &mut Rng| {
                let again = random.choice(&set).filter(|_| random.bool());
                let again = kind.fields.iter().find(|field| Some(&field.0) == again);
                let (path, values) = again.or(random.choice(&kind.fields)).unwrap();
                (path.clone(), random.choice(values).unwrap().clone())
            };
            let step = match self.random.u8(..if number == 0 { 1 } else { 12 }) {
                9 | 10 => {
                    let (path, value) = field(&mut self.random);
                    Step::ByHand(path, value)
                }
                11 => Step::ByController,
                8 if mode == ClientSide => Step::ToServerSide,
                _ => {
                    let edit = |_| {
                        let (path, value) = field(&mut self.random);
                        let is_removed = set.contains(&path) && self.random.u8(..3) == 0;
                        (path, (!is_removed).then_some(value))
                    };
                    let count = if number % 3 == 0 { 2 } else { 1 };
                    let edits: Vec<_> = (0..count).map(edit).collect();
                    set.extend(edits.iter().map(|(path, _)| path.clone()));
                    Step::Edit(edits)
                }
            };
            steps.push(step);
        }
        Case { kind, mode, steps }
    }
}

fn prefixed(prefix: &str, fields: &Value) -> Vec<(String, Vec<Value>)> {
    let field = |(path, values): (_, &Value)| {
        (format!("{prefix}{path}"), values.as_array().unwrap().clone())
    };
    fields.as_object().unwrap().iter().map(field).collect()
}

/// A CRD, and an entry for it like those in `kinds.yaml`.
fn custom_kind(random: &mut Rng, index: usize, properties: &Value) -> (Value, Value) {
    let name = format!("Kind{index}");
    let base = json!({"apiVersion": "generated.example.com/v1", "kind": name, "spec": {}});
    let mut entry = json!({"base": base, "fields": {}, "whole": []});
    let mut spec = json!({"type": "object", "properties": {}});
    for (key, property) in properties.as_object().unwrap() {
        if random.u8(..4) == 0 {
            continue;
        }
        let mut schema = property["schema"].clone();
        if schema["type"] != "array" && schema["type"].is_string() {
            schema["nullable"] = (random.u8(..3) == 0).into();
        }
        if schema["type"] != "array" && random.u8(..3) == 0 {
            schema["default"] = property["values"][0].clone();
        }
        if key != "free" && random.u8(..5) == 0 {
            schema["x-kubernetes-validations"] = json!([{"rule": "self == oldSelf"}]);
        }
        spec["properties"][key] = schema;
        entry["fields"][format!("spec/{key}")] = property["values"].clone();
        if property["whole"] == true {
            entry["whole"].as_array_mut().unwrap().push(format!("spec/{key}").into());
        }
        if !property["theirs"].is_null() {
            entry["theirs"] = json!({"spec": {key: property["theirs"]}});
        }
    }
    if !spec["properties"]["count"].is_null() {
        spec["x-kubernetes-validations"] = json!([{"rule": "!has(self.count) || self.count != 2"}]);
        entry["fields"]["spec/count"].as_array_mut().unwrap().push(2.into());
    }
    let schema = json!({"type": "object", "properties": {"spec": spec}});
    (objects::crd_with_schema("generated.example.com", &name, schema), entry)
}

impl Kind {
    pub fn name(&self) -> &str {
        self.base["kind"].as_str().unwrap()
    }

    pub fn api_version(&self) -> &str {
        self.base["apiVersion"].as_str().unwrap()
    }

    pub fn is_custom(&self) -> bool {
        self.api_version().starts_with("generated.")
    }

    /// The object with these fields, and for a Patch with no others.
    pub fn object(&self, choices: &Choices, is_patch: bool) -> Value {
        let identity = objects::object(self.api_version(), self.name(), "");
        let mut object = if is_patch { identity } else { self.base.clone().with(identity) };
        choices.iter().for_each(|(path, value)| *place(&mut object, path) = value.clone());
        object
    }

    /// Whether setting the field by hand changes only what a program that declares it owns.
    pub fn is_owned_whole(&self, path: &str, value: &Value) -> bool {
        !value.is_null()
            && (!value.is_object() && !value.is_array() || self.whole.iter().any(|it| it == path))
    }
}

/// The value at a path, which is made if it is not there.
pub fn place<'a>(object: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('/').fold(object, |value, step| {
        let Some(name) = step.strip_prefix('=') else { return &mut value[step] };
        if value.is_null() {
            *value = json!([{"name": name}]);
        }
        value.as_array_mut().unwrap().iter_mut().find(|it| it["name"] == name).unwrap()
    })
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{} {:?}", self.kind.name(), self.mode)?;
        self.steps.iter().try_for_each(|step| match step {
            Step::Edit(edits) => {
                let edit = |(path, value): &(_, Option<Value>)| match value {
                    Some(value) => format!("{path} = {value}"),
                    None => format!("no {path}"),
                };
                writeln!(f, "  {}", edits.iter().map(edit).collect::<Vec<_>>().join(", "))
            }
            Step::ByHand(path, value) => writeln!(f, "  ByHand {path} {value}"),
            other => writeln!(f, "  {other:?}"),
        })
    }
}
