//! Compressed schemas, each under its digest.

use std::collections::BTreeMap;

use k8s::object::{Json, json_depth};

use crate::pulumi::value::{Map, Value};
use crate::resource::crd_schemas;
use crate::resource::normalize::{Spelling, spell_extensions};
use crate::resource::state::keys::SCHEMAS;
use crate::stored_text::{self, Compression, compress, decompress};

const DIGEST_PREFIX: &str = "sha256:";

/// serde_json reads no deeper.
const MAX_DEPTH: usize = 127;

/// A set of compressed schemas.
#[derive(Clone, Default)]
pub struct Schemas {
    /// Base64 of gzip of each schema's JSON, by its digest.
    texts: BTreeMap<String, String>,
    is_secret: bool,
}

/// The digest that stands in for a schema, if this is one.
pub(super) fn as_digest(schema: &Value) -> Option<&str> {
    schema.as_str().filter(|text| text.starts_with(DIGEST_PREFIX))
}

/// The JSON of a schema that can be compressed. One with a secret inside can't, since JSON has no
/// mark for it.
pub(super) fn json_of(schema: &Value) -> Option<Vec<u8>> {
    if schema.as_object().is_none_or(Map::is_empty) || schema.plain().contains_secret() {
        return None;
    }
    let mut schema = schema.plain().clone();
    spell_extensions(&mut schema, Spelling::Dashes);
    let json = serde_json::to_vec(&schema.to_json().ok()?).ok()?;
    (json_depth(&json) <= MAX_DEPTH).then_some(json)
}

pub(super) fn digest_of(json: &[u8]) -> String {
    format!("{DIGEST_PREFIX}{}", stored_text::digest(json, 16))
}

impl Schemas {
    /// The schemas in a CRD's inputs or outputs.
    pub fn of(properties: &Value) -> Self {
        let stored = properties.get(SCHEMAS);
        let texts = stored.as_object().into_iter().flatten();
        let texts =
            texts.filter_map(|(digest, text)| Some((digest.clone(), text.as_str()?.into())));
        Self { texts: texts.collect(), is_secret: stored.is_secret() }
    }

    /// Removes the schemas from a CRD's inputs or outputs, and gives them.
    pub fn take_from(properties: &mut Value) -> Self {
        let schemas = Self::of(properties);
        properties.remove(&[SCHEMAS]);
        schemas
    }

    pub fn is_empty(&self) -> bool {
        self.texts.is_empty()
    }

    pub fn extend(&mut self, others: &Self) {
        self.texts.extend(others.texts.clone());
    }

    pub(super) fn without(mut self, others: &Self) -> Self {
        self.texts.retain(|digest, _| !others.texts.contains_key(digest));
        self
    }

    /// Adds the schemas, if there are any, to a CRD's inputs or outputs.
    pub(super) fn store_in(self, properties: &mut Value) {
        if !self.is_empty() {
            let texts = self.texts.into_iter().map(|(digest, text)| (digest, text.into()));
            let texts = Value::from(texts.collect::<Map>());
            properties.set(&[SCHEMAS], texts.secret_if(self.is_secret));
        }
    }

    /// Takes each schema out of a CRD, and leaves its digest. It compresses only what is not `known`.
    pub(super) fn move_from(&mut self, crd: &mut Value, known: &Self) {
        for place in crd_schemas::paths(crd) {
            let is_secret = place.is_secret_in(crd);
            let Some(schema) = place.find_mut(crd) else { continue };
            let Some(json) = json_of(schema) else { continue };
            let digest = digest_of(&json);
            let text = match known.texts.get(&digest) {
                Some(text) if decompress(text).as_ref() == Some(&json) => text.clone(),
                _ => compress(&json, Compression::default()),
            };
            self.texts.insert(digest.clone(), text);
            self.is_secret |= is_secret;
            *schema.plain_mut() = digest.into();
        }
    }

    /// Puts each schema back in the place of its digest. A digest whose schema is not here stays.
    pub(super) fn put_back(&self, crd: &mut Value, spelling: Spelling) {
        for place in crd_schemas::paths(crd) {
            let Some(digest) = place.find_mut(crd) else { continue };
            if let Some(mut schema) = as_digest(digest).and_then(|digest| self.read(digest)) {
                spell_extensions(&mut schema, spelling);
                *digest.plain_mut() = schema;
            }
        }
    }

    fn read(&self, digest: &str) -> Option<Value> {
        let json = decompress(self.texts.get(digest)?)?;
        serde_json::from_slice::<Json>(&json).ok().map(Value::from)
    }
}
