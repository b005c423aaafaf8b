//! Converts between protobuf structs and values. The wire's marker strings appear only here.

use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use provider_core::pulumi::value::{Asset, AssetSource, Map, Value};

const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
const ASSET: &str = "c44067f5952c0a294b673a41bacd8c17";
const ARCHIVE: &str = "0def7320c3a5731c473e5ecbe6d01bc7";
const REFERENCE: &str = "5cf8f73096256a8f31e491e813e4eb8e";
const OUTPUT: &str = "d0e6a833031e9bbcd3f4e8bde6ca49a4";

/// An unknown string, which stands for any type.
pub const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

/// One for each type.
const UNKNOWNS: [&str; 7] = [
    UNKNOWN,
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
];

/// Real CRDs stay below 100 levels. The limit bounds every recursion further in.
pub const MAX_DEPTH: usize = 300;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a value is nested more than {MAX_DEPTH} levels deep, which is the provider's limit")]
    TooDeep,
    #[error("a value is of a special kind that this provider does not know; a newer release may")]
    UnknownSignature,
}

impl From<DecodeError> for tonic::Status {
    fn from(error: DecodeError) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

/// Decodes a message's properties. An absent struct is null.
pub fn decode(properties: Option<Struct>) -> Result<Value, DecodeError> {
    decode_kind(properties.map(Kind::StructValue), 0)
}

fn decode_kind(kind: Option<Kind>, depth: usize) -> Result<Value, DecodeError> {
    if depth > MAX_DEPTH {
        return Err(DecodeError::TooDeep);
    }
    let inner = |value: prost_types::Value| decode_kind(value.kind, depth + 1);
    Ok(match kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => Value::Bool(flag),
        Some(Kind::NumberValue(number)) => Value::Number(number),
        Some(Kind::StringValue(text)) if UNKNOWNS.contains(&text.as_str()) => Value::Unknown,
        Some(Kind::StringValue(text)) => Value::String(text),
        Some(Kind::ListValue(list)) => {
            Value::Array(list.values.into_iter().map(inner).collect::<Result<_, _>>()?)
        }
        Some(Kind::StructValue(Struct { fields })) => {
            let fields = fields.into_iter().map(|(key, value)| Ok((key, inner(value)?)));
            decode_object(fields.collect::<Result<_, _>>()?)?
        }
    })
}

fn decode_object(mut fields: Map) -> Result<Value, DecodeError> {
    let Some(signature) = fields.remove(SIGNATURE) else { return Ok(Value::Object(fields)) };
    let text = |key: &str| fields.get(key).and_then(Value::text).map(String::from);
    Ok(match signature.as_str().unwrap_or_default() {
        SECRET => fields.remove("value").unwrap_or_default().secret(),
        ASSET => {
            let source = (text("path").map(AssetSource::Path))
                .or(text("uri").map(AssetSource::Uri))
                .unwrap_or_else(|| AssetSource::Text(text("text").unwrap_or_default()));
            Value::Asset(Box::new(Asset { hash: text("hash").unwrap_or_default(), source }))
        }
        ARCHIVE => Value::Archive(fields),
        // A reference means its ID, or its URN if it is to a component.
        REFERENCE => match fields.remove("id") {
            Some(id) if id.text().is_none() => Value::Unknown,
            id => id.or(fields.remove("urn")).unwrap_or_default(),
        },
        OUTPUT => {
            let secret = fields.get("secret").and_then(Value::as_bool) == Some(true);
            fields.remove("value").unwrap_or(Value::Unknown).secret_if(secret)
        }
        _ => return Err(DecodeError::UnknownSignature),
    })
}

/// Encodes a message's properties. These cannot be secret as a whole, so then each of them is.
pub fn encode(properties: Value) -> Struct {
    let secret = properties.is_secret();
    match properties.into_plain() {
        Value::Object(map) => {
            encode_fields(map.into_iter().map(|(key, value)| (key, value.secret_if(secret))))
        }
        _ => Struct::default(),
    }
}

fn encode_fields(fields: impl IntoIterator<Item = (String, Value)>) -> Struct {
    Struct { fields: fields.into_iter().map(|(key, value)| (key, encode_value(value))).collect() }
}

fn encode_value(value: Value) -> prost_types::Value {
    let special = |signature: &str, fields: Vec<(String, Value)>| {
        Kind::StructValue(encode_fields(
            fields.into_iter().chain([(SIGNATURE.into(), signature.into())]),
        ))
    };
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number) => Kind::NumberValue(number),
        Value::String(text) => Kind::StringValue(text),
        Value::Unknown => Kind::StringValue(UNKNOWN.into()),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.into_iter().map(encode_value).collect() })
        }
        Value::Object(map) => Kind::StructValue(encode_fields(map)),
        Value::Secret(inner) => special(SECRET, vec![("value".into(), *inner)]),
        Value::Archive(fields) => special(ARCHIVE, fields.into_iter().collect()),
        Value::Asset(asset) => {
            let source = match asset.source {
                AssetSource::Text(text) => ("text", text),
                AssetSource::Path(path) => ("path", path),
                AssetSource::Uri(uri) => ("uri", uri),
            };
            let fields =
                [("hash", asset.hash), source].into_iter().filter(|(_, text)| !text.is_empty());
            special(ASSET, fields.map(|(key, text)| (key.into(), text.into())).collect())
        }
        Value::Reference(reference) => {
            let fields = [("urn", Some(reference.urn)), ("id", reference.id)].into_iter();
            special(
                REFERENCE,
                fields.filter_map(|(key, text)| Some((key.into(), text?.into()))).collect(),
            )
        }
    };
    prost_types::Value { kind: Some(kind) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    fn value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            Just(Value::Unknown),
            any::<bool>().prop_map(Value::Bool),
            (-1e18..1e18).prop_map(Value::Number),
            ".{0,8}".prop_map(Value::String),
            ".{1,8}".prop_map(|path| Value::Asset(Box::new(Asset {
                hash: "h".into(),
                source: AssetSource::Path(path)
            }))),
        ];
        leaf.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                inner.clone().prop_map(Value::secret),
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::Array),
                prop::collection::btree_map(".{0,4}", inner, 0..4).prop_map(Value::Object),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn encoding_and_decoding_changes_nothing(value in value()) {
            let properties = Value::Object([("key".into(), value)].into());
            prop_assert_eq!(decode(Some(encode(properties.clone()))), Ok(properties));
        }
    }

    #[test]
    fn references_and_outputs_are_flattened() {
        for (wire, meaning) in [
            (json!({SIGNATURE: REFERENCE, "urn": "u", "id": "i"}), Ok("i".into())),
            (json!({SIGNATURE: REFERENCE, "urn": "u", "id": ""}), Ok(Value::Unknown)),
            (json!({SIGNATURE: REFERENCE, "urn": "u"}), Ok("u".into())),
            (json!({SIGNATURE: OUTPUT, "secret": true}), Ok(Value::Unknown.secret())),
            (json!({SIGNATURE: "other"}), Err(DecodeError::UnknownSignature)),
        ] {
            assert_eq!(decode(Some(encode(wire.into()))), meaning);
        }
    }
}
