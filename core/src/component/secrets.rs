//! Makes secret the fields of a Chart's children that come from a secret value.

use std::cell::LazyCell;
use std::collections::HashSet;

use k8s::object::{Json, Object};

use super::draft::Draft;
use crate::helm::secrets::values::{hide_distinctive_secrets, with_exponent};
use crate::helm::secrets::{Coverage, OtherRenderings};
use crate::manifest;
use crate::pulumi::findings::Findings;
use crate::pulumi::redact::Redactor;
use crate::pulumi::value::Value;
use crate::resource::naming::NAME;
use crate::resource::state::edit_contents;

/// Hides what differs in the `others`, and where those may have missed a secret, what holds its text.
/// If the chart has accepted no stand-in for some secret, it hides the contents of all objects.
///
/// A chart that `reads_cluster` may get its secret back from there, whatever the values say.
pub fn hide_secrets(
    drafts: &mut [Draft],
    values: &Value,
    others: &OtherRenderings,
    reads_cluster: bool,
    findings: &mut Findings,
) {
    let mut objects: Vec<_> = drafts.iter_mut().map(|draft| &mut draft.object).collect();
    let renamed = others.hide_differences(&mut objects);
    let search = LazyCell::new(|| TextSearch::new(values));
    let hides_everything = others.coverage == Coverage::Incomplete;
    let is_searched = reads_cluster || others.coverage == Coverage::AllButShape;
    if hides_everything {
        findings.warn(
            "All fields of the chart's objects are secret, because the provider can't tell which of them depend on a secret value or on `lookup`. It finds that out by rendering the chart with made-up values, which this chart refuses. If the program marks a value as secret that need not be, remove that mark.",
        );
    }
    for (index, draft) in drafts.iter_mut().enumerate() {
        if hides_everything {
            edit_contents(&mut draft.object, &mut |_, field| field.hide());
        } else if is_searched {
            search.hide_in_object(&mut draft.object);
        }
        let may_be_named_by_secret = renamed.contains(&index) || hides_everything;
        let name = draft.object.at(&NAME).text().filter(|_| may_be_named_by_secret);
        if name.is_some_and(|name| search.texts.finds(name)) {
            findings.warn(format!(
                "{}: a secret value is part of this object's name, which Pulumi shows and stores in clear. Give the object a name that does not come from a secret.",
                draft.origin
            ));
        }
    }
}

/// The values of a `helm.v3.Chart` that are likely to be secret, and the objects that it has rendered.
///
/// The SDKs send those values as plain JSON, and drop the marks of secrets from the invoke's result. So the
/// provider judges the values like those of an imported Release, and marks them in each object's Check.
pub struct UnmarkedSecrets {
    search: TextSearch,
    /// The kind and the name of each object. Its namespace is often filled in after the invoke.
    objects: HashSet<(String, String)>,
}

impl UnmarkedSecrets {
    /// `None` if none of the `values` is likely to be secret.
    pub fn find(values: &Value, objects: &[&Json]) -> Option<Self> {
        let secrets = objects.iter().filter(|object| object["kind"] == "Secret");
        let secrets: Vec<Json> = secrets.map(|&secret| secret.clone()).collect();
        let mut values = values.clone();
        hide_distinctive_secrets(&mut values, &secrets);
        if !values.contains_secret() {
            return None;
        }
        let references = objects.iter().filter_map(|object| object.object_ref());
        let objects: HashSet<_> = references.map(|object| (object.gvk.kind, object.name)).collect();
        reveal_parts_of_names(&mut values, &objects);
        Some(Self { search: TextSearch::new(&values), objects })
    }

    /// If these are the inputs of one of the chart's objects, hides each field that has a secret's text.
    pub fn hide_in(&self, inputs: &mut Value) {
        let text_at = |keys: &[&str]| inputs.at(keys).text().unwrap_or_default().to_owned();
        if self.objects.contains(&(text_at(&["kind"]), text_at(&NAME))) {
            self.search.hide_in_object(inputs);
        }
    }
}

/// Takes the mark off each text that is part of an object's name, as a user name or a host often is.
/// The name shows it anyway, and a search for it would hide most labels and selectors.
fn reveal_parts_of_names(value: &mut Value, objects: &HashSet<(String, String)>) {
    let is_in_a_name = |text: &str| objects.iter().any(|(_, name)| name.contains(text));
    match value {
        Value::Secret(inner) if inner.as_str().is_some_and(is_in_a_name) => {
            *value = std::mem::take(value).revealed();
        }
        Value::Array(items) => {
            items.iter_mut().for_each(|item| reveal_parts_of_names(item, objects));
        }
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| reveal_parts_of_names(field, objects));
        }
        _ => {}
    }
}

/// Recognises the secret texts and numbers of a chart's values, also after the usual template
/// functions: `quote`, `b64enc`, `b64dec`, `upper`, `lower`, `urlquery`, `toJson`, `indent`, `printf`.
#[derive(Default)]
struct TextSearch {
    texts: Redactor,
    /// What each secret becomes when a template prints it without quotes, as the bits of a double.
    numbers: HashSet<u64>,
}

impl TextSearch {
    fn new(values: &Value) -> Self {
        let mut search = Self::default();
        search.learn(values, false);
        search
    }

    fn learn(&mut self, value: &Value, is_secret: bool) {
        match value {
            Value::Secret(inner) => self.learn(inner, true),
            Value::Array(items) => items.iter().for_each(|item| self.learn(item, is_secret)),
            Value::Object(map) => map.values().for_each(|field| self.learn(field, is_secret)),
            Value::String(text) if is_secret => {
                self.texts.learn_text(text);
                match manifest::read_value("", text).map(Value::from) {
                    Ok(Value::Number(number)) => drop(self.numbers.insert(number.to_bits())),
                    // Printed without quotes, a secret is cut at a `#`. If it is JSON, a chart may print only parts.
                    Ok(read) if read.as_str() != Some(text) => self.texts.learn(&read.secret()),
                    // A text that is not YAML has no other form to look for.
                    _ => {}
                }
            }
            Value::Number(number) if is_secret => {
                self.numbers.insert(number.to_bits());
                self.texts.learn_text(&number.to_string());
                self.texts.learn_text(&with_exponent(*number));
            }
            _ => {}
        }
    }

    fn hide_in_object(&self, object: &mut Value) {
        if !self.texts.is_empty() {
            edit_contents(object, &mut |_, field| self.hide_in(field));
        }
    }

    fn hide_in(&self, value: &mut Value) {
        let holds_secret = match value {
            Value::String(text) => self.texts.mask(text) != *text,
            Value::Number(number) => self.numbers.contains(&number.to_bits()),
            Value::Object(map) if map.keys().any(|key| self.texts.finds(key)) => true,
            Value::Object(map) => return map.values_mut().for_each(|field| self.hide_in(field)),
            Value::Array(items) => return items.iter_mut().for_each(|item| self.hide_in(item)),
            _ => false,
        };
        if holds_secret {
            value.hide();
        }
    }
}
