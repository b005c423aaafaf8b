//! The state under `compactState`.
//!
//! A call expands what the engine sends, and compacts what it returns, so no operation sees this form.
//!
//! In a CRD's inputs each schema is its digest, and `__schemas` has it compressed. The digest is a
//! text, which a server refuses as a schema, and inside which the engine's `ignoreChanges` removes
//! nothing. The outputs have the digests apart, since the SDKs give their fields types, and a schema
//! only if the inputs lack it.

mod schemas;
#[cfg(test)]
mod tests;

use k8s::kinds;
use k8s::object::Json;

pub use self::schemas::Schemas;
use self::schemas::{as_digest, digest_of, json_of};
use super::keys::{INPUTS, MANAGERS, SCHEMA_DIGESTS, SCHEMAS};
use super::{gvk_of, is_crd};
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::crd_schemas;
use crate::resource::normalize::{Spelling, spell_extensions};
use crate::stored_text::{Compression, compress, decompress};

const MANAGED_FIELDS: [&str; 2] = ["metadata", "managedFields"];

/// Puts a digest in the place of each schema of a CRD's checked inputs, and adds the compressed
/// schemas. Those that are `known` are not compressed again.
pub fn compact_inputs(inputs: &mut Value, known: &Schemas) {
    let places = crd_schemas::paths(inputs);
    let is_unknown = |place: &Path| place.find(inputs).is_some_and(Value::contains_unknown);
    let versions = inputs.at(&["spec", "versions"]);
    let has_unknown_version = versions.as_array().unwrap_or_default().iter().any(Value::is_unknown);
    // An update plan takes any value for an unknown, but no text for an object.
    if versions.is_unknown() || has_unknown_version || places.iter().any(is_unknown) {
        for place in places {
            if let Some(schema) = place.find_mut(inputs) {
                *schema.plain_mut() = Value::Unknown;
            }
        }
        inputs.set(&[SCHEMAS], Value::Unknown);
        return;
    }
    let mut schemas = Schemas::default();
    schemas.move_from(inputs, known);
    schemas.store_in(inputs);
}

/// Puts each `known` schema back in the place of its digest.
pub fn expand_inputs(inputs: &mut Value, known: &Schemas) {
    known.put_back(inputs, Spelling::Dashes);
}

/// The places of the schemas that the engine has emptied. When `ignoreChanges` lists
/// `openAPIV3Schema`, the engine looks for that field in the old digest, finds none, and removes it
/// from the new inputs. Only in `v1beta1` may an empty schema be the program's own.
fn emptied_schemas(inputs: &Value) -> Vec<Path> {
    let is_beta = gvk_of(inputs).is_some_and(|gvk| kinds::is_beta_crd(&gvk));
    let mut places = crd_schemas::paths(inputs);
    places.retain(|place| !is_beta && place.find(inputs).is_some_and(Value::is_empty));
    places
}

/// Puts the old digest in the place of each schema that the engine has [emptied](emptied_schemas).
pub fn keep_ignored_schemas(inputs: &mut Value, old_inputs: &Value) {
    for place in emptied_schemas(inputs) {
        let old = place.find(old_inputs).filter(|old| as_digest(old).is_some());
        if let (Some(old), Some(schema)) = (old, place.find_mut(inputs)) {
            *schema = old.plain().clone().secret_if(place.is_secret_in(old_inputs));
        }
    }
}

/// Compresses an object's `managedFields`, and a CRD's schemas.
///
/// `in_inputs` are the schemas in the inputs that the engine will store beside these outputs. The
/// outputs don't repeat those.
pub fn compact_outputs(outputs: &mut Value, in_inputs: &Schemas) {
    compact_managed_fields(outputs);
    if is_crd(outputs) {
        compact_schemas(outputs, in_inputs);
    }
}

fn compact_managed_fields(outputs: &mut Value) {
    let entries = outputs.at(&MANAGED_FIELDS);
    if entries.as_array().is_none() {
        return;
    }
    let Ok(json) = entries.to_json() else { return };
    let is_secret =
        outputs.remove(&MANAGED_FIELDS).is_some_and(|entries| entries.contains_secret());
    let text = Value::from(compress(json.to_string().as_bytes(), Compression::default()));
    outputs.set(&[MANAGERS], text.secret_if(is_secret));
}

fn compact_schemas(outputs: &mut Value, in_inputs: &Schemas) {
    let mut schemas = Schemas::default();
    schemas.move_from(outputs, in_inputs);
    for place in crd_schemas::paths(outputs) {
        let is_secret = place.is_secret_in(outputs);
        if let Some(schema) = place.find_mut(outputs)
            && as_digest(schema).is_some()
        {
            let digest = std::mem::replace(schema.plain_mut(), Value::object());
            outputs.set(&[SCHEMA_DIGESTS, &place.to_string()], digest.secret_if(is_secret));
        }
    }
    if let Some(inputs) = outputs.at_mut(&[INPUTS]) {
        schemas.move_from(inputs, in_inputs);
    }
    schemas.without(in_inputs).store_in(outputs);
}

/// Undoes [`compact_outputs`]. Outputs that are not compact stay as they are.
pub fn expand_outputs(outputs: &mut Value, known: &Schemas) {
    expand_managed_fields(outputs);
    if is_crd(outputs) {
        expand_schemas(outputs, known);
    }
}

fn expand_managed_fields(outputs: &mut Value) {
    let managers = outputs.remove(&[MANAGERS]).unwrap_or_default();
    let json = managers.as_str().and_then(decompress);
    if let Some(entries) = json.and_then(|json| serde_json::from_slice::<Json>(&json).ok()) {
        let is_secret = managers.is_secret() && !outputs.get("metadata").is_secret();
        outputs.set(&MANAGED_FIELDS, Value::from(entries).secret_if(is_secret));
    }
}

fn expand_schemas(outputs: &mut Value, known: &Schemas) {
    let digests = outputs.remove(&[SCHEMA_DIGESTS]).unwrap_or_default();
    for (place, digest) in digests.as_object().into_iter().flatten() {
        if let Some(schema) = Path::parse(place).ok().and_then(|place| place.find_mut(outputs)) {
            *schema.plain_mut() = digest.plain().clone();
        }
    }
    known.put_back(outputs, Spelling::Underscores);
    if let Some(inputs) = outputs.at_mut(&[INPUTS]) {
        known.put_back(inputs, Spelling::Underscores);
    }
}

/// Whether a CRD has a digest in the place of a schema. Expanded outputs can: the engine keeps the
/// outputs and replaces the inputs after a Diff that finds no change, as for one that is ignored.
pub fn has_digests(properties: &Value) -> bool {
    is_crd(properties) && !digests(properties).is_empty()
}

/// Each place of a CRD that has a digest in the place of a schema, with that digest.
fn digests(crd: &Value) -> Vec<(Path, &str)> {
    let digest = |place: Path| as_digest(place.find(crd)?).map(|digest| (place, digest));
    crd_schemas::paths(crd).into_iter().filter_map(digest).collect()
}

/// The places at which expanded inputs have no schema that a server would take.
pub fn lost_schemas(inputs: &Value) -> Vec<Path> {
    digests(inputs).into_iter().map(|(place, _)| place).chain(emptied_schemas(inputs)).collect()
}

/// Whether a copy of the CRD has the very schemas that the outputs [lack](has_digests).
pub fn has_lacking_schemas(crd: &Value, outputs: &Value) -> bool {
    digests(outputs).iter().all(|(place, digest)| {
        place.find(crd).and_then(json_of).is_some_and(|json| digest_of(&json) == *digest)
    })
}

/// Gives the outputs each schema that they [lack](has_digests) as this other copy of the CRD has it.
pub fn fill_schemas(outputs: &mut Value, crd: &Value) {
    replace_digests(outputs, crd);
    if let Some(inputs) = outputs.at_mut(&[INPUTS]) {
        replace_digests(inputs, crd);
    }
}

/// Replaces each digest in `object` by the schema that `crd` has at the same place.
fn replace_digests(object: &mut Value, crd: &Value) {
    for place in crd_schemas::paths(crd) {
        if let Some(field) = place.find_mut(object)
            && as_digest(field).is_some()
            && let Some(schema) = place.find(crd)
        {
            *field = schema.clone().secret_if(field.is_secret() || place.is_secret_in(crd));
            spell_extensions(field, Spelling::Underscores);
        }
    }
}

/// How the engine has stored an object's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Compact,
    Plain,
    /// They have nothing to compress.
    Either,
}

impl Form {
    pub fn of(outputs: &Value) -> Self {
        if !outputs.get(MANAGERS).is_null() || !outputs.get(SCHEMA_DIGESTS).is_null() {
            return Self::Compact;
        }
        let has_managed_fields = outputs.at(&MANAGED_FIELDS).as_array().is_some();
        let can_compress = |place: &Path| place.find(outputs).and_then(json_of).is_some();
        let has_schemas =
            || is_crd(outputs) && crd_schemas::paths(outputs).iter().any(can_compress);
        if has_managed_fields || has_schemas() { Self::Plain } else { Self::Either }
    }
}
