//! Converts between encoded protobuf structs and values. The wire's marker strings appear only here.

use bytes::Bytes;
use k8s::object::Json;
use provider_core::pulumi::value::{Asset, AssetSource, Map, Value};

use super::wire::{self, Kind, MAX_PREFIX, Malformed, Writer};

/// A struct with this key stands for a special value. The key's value says which kind, and is one of the
/// constants that follow.
const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
const ASSET: &str = "c44067f5952c0a294b673a41bacd8c17";
const ARCHIVE: &str = "0def7320c3a5731c473e5ecbe6d01bc7";
const REFERENCE: &str = "5cf8f73096256a8f31e491e813e4eb8e";
const OUTPUT: &str = "d0e6a833031e9bbcd3f4e8bde6ca49a4";

/// The marker of an unknown string. The engine accepts it for an unknown of any type.
pub const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

/// The markers of unknown values. There is one for each type.
const UNKNOWNS: [&str; 7] = [
    UNKNOWN,
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
];

/// The deepest that a value may be nested. Real CRDs stay below 100 levels. This limit bounds every recursion
/// over a value elsewhere in the plugin.
pub const MAX_DEPTH: usize = 300;

/// The size in bytes that a writer starts with. Most objects fit in it.
const SMALL_OBJECT: usize = 1 << 10;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a value is nested more than {MAX_DEPTH} levels deep, which is the provider's limit")]
    TooDeep,
    #[error(
        "Pulumi has sent a kind of value that this provider does not know; upgrade the provider"
    )]
    UnknownSignature,
    #[error(transparent)]
    Malformed(#[from] Malformed),
}

impl From<DecodeError> for tonic::Status {
    fn from(error: DecodeError) -> Self {
        Self::invalid_argument(error.to_string())
    }
}

/// Decodes a message's properties. An absent struct is null.
pub fn decode(properties: Option<Bytes>) -> Result<Value, DecodeError> {
    match properties {
        Some(fields) => decode_kind(Kind::Struct(&fields), 0),
        None => Ok(Value::Null),
    }
}

/// Decodes one protobuf value, which is `depth` levels below the top.
fn decode_kind(kind: Kind<'_>, depth: usize) -> Result<Value, DecodeError> {
    if depth > MAX_DEPTH {
        return Err(DecodeError::TooDeep);
    }
    let decode_child = |value| decode_kind(wire::kind(value)?, depth + 1);
    Ok(match kind {
        Kind::Null => Value::Null,
        Kind::Bool(flag) => Value::Bool(flag),
        Kind::Number(number) => Value::Number(number),
        Kind::String(text) if UNKNOWNS.contains(&text) => Value::Unknown,
        Kind::String(text) => text.into(),
        Kind::List(list) => {
            let elements = wire::elements(list).map(|element| decode_child(element?));
            Value::Array(elements.collect::<Result<_, _>>()?)
        }
        Kind::Struct(entries) => {
            let mut fields = Map::new();
            let mut signature = None;
            for entry in wire::entries(entries) {
                let (key, encoded) = entry?;
                let value = decode_child(encoded)?;
                if key == SIGNATURE {
                    signature = Some(value);
                } else {
                    fields.insert(key.into(), value);
                }
            }
            match signature {
                Some(signature) => decode_special(&signature, fields)?,
                None => Value::Object(fields),
            }
        }
    })
}

/// Decodes a struct that has a [`SIGNATURE`]: a secret, an asset, an archive, a resource reference or an output.
fn decode_special(signature: &Value, mut fields: Map) -> Result<Value, DecodeError> {
    let text = |key: &str| fields.get(key).and_then(Value::text).map(String::from);
    Ok(match signature.as_str().unwrap_or_default() {
        SECRET => fields.remove("value").unwrap_or_default().secret(),
        ASSET => {
            let source = if let Some(path) = text("path") {
                AssetSource::Path(path)
            } else if let Some(uri) = text("uri") {
                AssetSource::Uri(uri)
            } else {
                AssetSource::Text(text("text").unwrap_or_default())
            };
            Value::Asset(Box::new(Asset { hash: text("hash").unwrap_or_default(), source }))
        }
        ARCHIVE => Value::Archive(fields),
        // A reference stands for its resource's ID, or for its URN if the resource is a component and has no ID.
        REFERENCE => match fields.remove("id") {
            Some(id) if id.text().is_none() => Value::Unknown,
            Some(id) => id,
            None => fields.remove("urn").unwrap_or_default(),
        },
        OUTPUT => {
            let secret = fields.get("secret").and_then(Value::as_bool) == Some(true);
            fields.remove("value").unwrap_or(Value::Unknown).secret_if(secret)
        }
        _ => return Err(DecodeError::UnknownSignature),
    })
}

/// Encodes a message's properties. The wire can't mark them as secret as a whole, so in that case each one is marked.
///
/// A [`Writer`] writes from back to front, so here and below the fields are written in reverse order.
pub fn encode(properties: &Value) -> Bytes {
    let mut writer = Writer::with_capacity(SMALL_OBJECT);
    for (key, value) in properties.as_object().into_iter().flatten().rev() {
        if properties.is_secret() && !value.is_secret() {
            writer.entry(key, |writer| write_secret(writer, value));
        } else {
            writer.entry(key, |writer| write_value(writer, value));
        }
    }
    writer.finish().into()
}

fn write_value(writer: &mut Writer, value: &Value) {
    match value {
        Value::Null => writer.null(),
        Value::Bool(flag) => writer.bool(*flag),
        Value::Number(number) => writer.number(*number),
        Value::String(text) => writer.string(text),
        Value::Unknown => writer.string(UNKNOWN),
        Value::Array(items) => writer.list(items, write_value),
        Value::Object(fields) => writer.object(|writer| write_fields(writer, fields)),
        Value::Secret(inner) => write_secret(writer, inner),
        Value::Archive(fields) => {
            write_special(writer, ARCHIVE, |writer| write_fields(writer, fields))
        }
        Value::Asset(asset) => {
            let source = match &asset.source {
                AssetSource::Text(text) => ("text", text),
                AssetSource::Path(path) => ("path", path),
                AssetSource::Uri(uri) => ("uri", uri),
            };
            let texts =
                [source, ("hash", &asset.hash)].into_iter().filter(|(_, text)| !text.is_empty());
            write_special(writer, ASSET, |writer| write_texts(writer, texts));
        }
        Value::Reference(reference) => {
            let id = reference.id.as_ref().map(|id| ("id", id));
            let texts = [("urn", &reference.urn)].into_iter().chain(id);
            write_special(writer, REFERENCE, |writer| write_texts(writer, texts));
        }
    }
}

fn write_fields(writer: &mut Writer, fields: &Map) {
    for (key, value) in fields.iter().rev() {
        writer.entry(key, |writer| write_value(writer, value));
    }
}

fn write_texts<'a>(writer: &mut Writer, texts: impl Iterator<Item = (&'a str, &'a String)>) {
    for (key, text) in texts {
        writer.entry(key, |writer| writer.string(text));
    }
}

fn write_secret(writer: &mut Writer, inner: &Value) {
    write_special(writer, SECRET, |writer| {
        writer.entry("value", |writer| write_value(writer, inner))
    });
}

/// Writes a struct with this signature, and with the other fields that `entries` writes.
fn write_special(writer: &mut Writer, signature: &str, entries: impl FnOnce(&mut Writer)) {
    writer.object(|writer| {
        entries(writer);
        writer.entry(SIGNATURE, |writer| writer.string(signature));
    });
}

/// One object, encoded ahead for [`encode_list`]. It takes about a tenth of the memory that its JSON does.
pub struct Element(Writer);

impl Element {
    pub fn of(json: &Json) -> Self {
        let mut writer = Writer::with_capacity(SMALL_OBJECT);
        write_json(&mut writer, json);
        writer.shrink_to_fit();
        Self(writer)
    }
}

/// Encodes properties that have one `key`, whose value is the list of these elements.
pub fn encode_list(key: &str, elements: Vec<Element>) -> Bytes {
    let room = elements.iter().map(|element| element.0.len() + MAX_PREFIX).sum::<usize>();
    let mut writer = Writer::with_capacity(room + key.len() + 4 * MAX_PREFIX);
    writer.entry(key, |writer| writer.list(elements, |writer, element| writer.append(&element.0)));
    writer.finish().into()
}

fn write_json(writer: &mut Writer, json: &Json) {
    match json {
        Json::Null => writer.null(),
        Json::Bool(flag) => writer.bool(*flag),
        Json::Number(number) => writer.number(number.as_f64().unwrap_or_default()),
        Json::String(text) => writer.string(text),
        Json::Array(items) => writer.list(items, write_json),
        Json::Object(fields) => writer.object(|writer| {
            for (key, field) in fields.iter().rev() {
                writer.entry(key, |writer| write_json(writer, field));
            }
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use prost::Message;
    use serde_json::json;

    fn value() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            Just(Value::Unknown),
            any::<bool>().prop_map(Value::Bool),
            (-1e18..1e18).prop_map(Value::Number),
            ".{0,8}".prop_map(Value::String),
            // Lengths on both sides of those at which a varint grows.
            prop_oneof![100..140usize, 16_360..16_400usize].prop_map(|it| "x".repeat(it).into()),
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
            prop_assert_eq!(decode(Some(encode(&properties))), Ok(properties));
        }

        #[test]
        fn prost_reads_and_writes_the_same_structs(value in value()) {
            let properties = Value::Object([("key".into(), value)].into());
            let theirs = prost_types::Struct::decode(encode(&properties)).unwrap().encode_to_vec();
            prop_assert_eq!(decode(Some(theirs.into())), Ok(properties));
        }

        #[test]
        fn a_list_of_json_is_encoded_as_its_values_are(values in prop::collection::vec(value(), 0..4)) {
            let list: Vec<_> = values.iter().map(provider_core::component::known_json).collect();
            let encoded = encode_list("key", list.iter().map(Element::of).collect());
            prop_assert_eq!(encoded, encode(&json!({"key": list}).into()));
        }

        #[test]
        fn damaged_bytes_never_panic(value in value(), place: prop::sample::Index, byte: u8) {
            let mut bytes = encode(&Value::Object([("key".into(), value)].into())).to_vec();
            let place = place.index(bytes.len());
            prop_assert!(place == 0 || decode(Some(bytes[..place].to_vec().into())).is_err());
            bytes[place] = byte;
            let _ = decode(Some(bytes.into()));
        }
    }

    #[test]
    fn fields_that_are_left_out_or_unknown_mean_what_they_do_in_protobuf() {
        for (bytes, meaning) in [
            (&b"\x0a\x00"[..], json!({"": null})),
            (b"\x0a\x07\x12\x02\x20\x01\x0a\x01a", json!({"a": true})),
            (b"\x10\x80\x01\x0a\x0a\x0a\x01a\x12\x05\x20\x01\x80\x02\x07", json!({"a": true})),
        ] {
            assert_eq!(decode(Some(bytes.into())), Ok(meaning.into()));
        }
    }

    #[test]
    fn each_property_of_a_secret_is_secret_once() {
        let properties = |first: Value| {
            Value::Object([("a".into(), first), ("b".into(), Value::Null.secret())].into())
        };
        let encoded = encode(&properties(true.into()).secret());
        assert_eq!(encoded, encode(&properties(Value::Bool(true).secret())));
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
            assert_eq!(decode(Some(encode(&wire.into()))), meaning);
        }
    }
}
