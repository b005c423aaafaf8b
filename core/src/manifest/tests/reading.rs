use proptest::prelude::*;
use serde_json::json;

use super::{read, seeded};
use crate::manifest::{MAX_BYTES, MAX_DEPTH, expand_lists, read_bytes, read_text};
use k8s::object::{Json, Object};

/// Texts, each with the objects that kubectl 1.34 reads from it, or `refused`.
const KUBECTL_ANSWERS: &str = include_str!("kubectl-answers.jsonl");

/// Both lists are in docs/manifests.md.
const ONLY_WE_REFUSE: &[&str] = &[r#"v: "it\'s""#, r##"v: "a"#c"##, "v: [a, -]"];
const ONLY_KUBECTL_REFUSES: &[&str] =
    &[r#"v: "a\/b""#, r#"v: "\ud83d\ude00""#, "v: [a?b]", "anchor dotted", "tab after dash"];

fn kubectl_answers() -> impl Iterator<Item = Json> {
    KUBECTL_ANSWERS.lines().map(|line| serde_json::from_str(line).unwrap())
}

#[test]
fn we_read_what_kubectl_reads() {
    let (mut we_refuse, mut kubectl_refuses) = (Vec::new(), Vec::new());
    for case in kubectl_answers() {
        let name = case["name"].as_str().unwrap().to_owned();
        match (read(case["text"].as_str().unwrap()), case["objects"].as_array()) {
            (Ok(ours), Some(theirs)) => assert_eq!(&ours, theirs, "{name}"),
            (Ok(_), None) => kubectl_refuses.push(name),
            (Err(_), Some(_)) => we_refuse.push(name),
            (Err(_), None) => {}
        }
    }
    assert_eq!(we_refuse, ONLY_WE_REFUSE);
    assert_eq!(kubectl_refuses, ONLY_KUBECTL_REFUSES);
}

#[test]
fn scalars_and_keys_beyond_the_fixture() {
    for (text, expected) in [
        ("v: 089", json!(89)),
        ("v: -0x8000000000000000", json!(i64::MIN)),
        ("v: 0xFFFFFFFFFFFFFFFF", json!(u64::MAX)),
        ("v: 0x+1", json!("0x+1")),
        ("v: -inf", json!("-inf")),
        ("v: +nan", json!("+nan")),
        ("v: ._5", json!("._5")),
        ("v: !!binary aGk=", json!("hi")),
        ("v: !!null", json!(null)),
        ("v: ! 12", json!("12")),
        ("v:", json!(null)),
        (
            "v: {1e6: a, 0.00001: b, 2.0: c, -.inf: d}",
            json!({"1e+06": "a", "1e-05": "b", "2": "c", "-.inf": "d"}),
        ),
        ("v: {'<<': 1}", json!({"<<": 1})),
        ("v: {p: 1, <<: {p: 2}}", json!({"p": 2})),
        ("&k a: 1\nv: {*k : 2}", json!({"a": 2})),
        ("{\"v\": 1.0}", json!(1)),
        ("{v: yes}", json!(true)),
    ] {
        assert_eq!(read(text).unwrap()[0]["v"], expected, "{text}");
    }
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let text = "a: |\n  é😀\n  b\n---\nb: 1\n";
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let files: [Vec<u8>; 6] = [
        windows.clone().into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        text.replace("---\n", "\u{FEFF}--- # joined\n").into(),
        text.replace("---\n", "...\n---\n\u{FEFF}").into(),
        "{\"a\": \"é😀\\nb\\n\"}\nnull {\"b\": 1}".into(),
    ];
    for file in files {
        let documents = read_bytes("app.yaml", &file).unwrap();
        let objects: Vec<_> = documents.into_iter().map(|document| document.object).collect();
        assert_eq!(objects, [json!({"a": "é😀\nb\n"}), json!({"b": 1})], "{file:?}");
    }
}

#[test]
fn bytes_that_are_not_text_are_refused_with_the_line_and_the_way_out() {
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    };
    let marked = utf16("\u{FEFF}a: 1\nb: ", u16::to_le_bytes);
    let utf32 = "\u{FEFF}a: 1".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    for (file, line, cause) in [
        (utf16("a: |\n  é😀\n", u16::to_le_bytes), 1, "may be in UTF-16 or UTF-32"),
        (utf16("a: 1\n", u16::to_be_bytes), 1, "may be in UTF-16 or UTF-32"),
        (utf32, 1, "UTF-32"),
        (b"a: 1\nb: \0\n".to_vec(), 2, "NUL"),
        (["a: \u{FFFD}\nb: caf".as_bytes(), b"\xE9\n"].concat(), 2, "not UTF-8"),
        ([&marked[..], b"x"].concat(), 2, "cut short"),
        ([&marked[..], b"\x00\xD8x\x00"].concat(), 2, "damaged"),
    ] {
        let error = read_bytes("app.yaml", &file).unwrap_err();
        assert_eq!(error.origin.line, Some(line), "{error}");
        assert!(error.problem.contains(cause) && error.problem.ends_with("as UTF-8"), "{error}");
    }
}

#[test]
fn utf16_that_an_sdk_read_as_utf8_is_recovered_or_refused() {
    let as_an_sdk_reads = |text: &str| {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        read(&String::from_utf8_lossy(&bytes))
    };
    assert_eq!(as_an_sdk_reads("\u{FEFF}a: b\r\n").unwrap(), [json!({"a": "b"})]);
    assert!(as_an_sdk_reads("\u{FEFF}a: é\r\n").unwrap_err().problem.contains("save it as UTF-8"));
    let big_endian = String::from_utf8_lossy(b"\xFE\xFF\0a\0:\0 \0b");
    assert_eq!(read(&big_endian).unwrap(), [json!({"a": "b"})]);
}

#[test]
fn documents_know_their_first_line() {
    let lines = |text| -> Vec<_> {
        read_text("", text).unwrap().iter().map(|document| document.origin.line.unwrap()).collect()
    };
    assert_eq!(lines("# c\na: 1\n---\n---\n\nb:\n  c: 1\n"), [2, 6]);
    assert_eq!(lines("\n{\n}\n\n{}\n---\n{}"), [2, 5, 7]);
}

#[test]
fn errors_give_the_file_and_line_and_quote_no_value() {
    for (text, line, problem) in [
        ("a: 1\n---\nb:\n    c: hunter2\n  d: 1\n", 5, "invalid YAML"),
        ("a: 1\n--- hunter2\n", 2, "only a comment"),
        ("a: 1\n---\n\n- hunter2\n", 4, "is a list"),
        ("hunter2", 1, "a single value"),
        ("a: 1\nb: !!int hunter2\n", 2, "tag"),
        ("a: 1\nb: {{ hunter2 }}\n", 2, "template"),
        ("a: 1\n...\nb: hunter2\n", 3, "second document"),
        ("a: 1\nb: hunter2\u{2028}\n", 2, "U+2028"),
        ("{\"a\": 1}\n{\"b\": 1}\n{\"c\": hunter2}", 3, "invalid JSON"),
        ("a: 1\nb: \"hunter2", 2, "invalid YAML"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("app.yaml, line {line}: ")), "{text:?}: {error}");
        assert!(error.contains(problem) && !error.contains("hunter2"), "{text:?}: {error}");
    }
    let latin1 = read_bytes("app.yaml", b"a: 1\nb: caf\xE9\n").unwrap_err();
    assert_eq!(latin1.origin.line, Some(2));
}

#[test]
fn nesting_is_limited_in_every_syntax() {
    let nested = |key: &str, depth: usize| {
        format!("{{{key}: {}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1))
    };
    for key in ["a", "\"a\""] {
        assert!(read(&nested(key, MAX_DEPTH)).is_ok());
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert!(read(&nested(key, depth)).unwrap_err().problem.contains("nested more than"));
        }
    }
    let stream = |depth| read(&format!("{{}} {}", nested("\"a\"", depth)));
    assert_eq!(stream(MAX_DEPTH).unwrap().len(), 2);
    assert!(stream(MAX_DEPTH + 1).unwrap_err().problem.contains("nested more than"));
    let block =
        |depth| read(&(0..depth).map(|level| " ".repeat(level) + "a:\n").collect::<String>());
    assert!(block(MAX_DEPTH).is_ok());
    assert!(block(MAX_DEPTH + 1).unwrap_err().problem.contains("nested more than"));
    let through_alias = format!("a: &a {}\nb: [*a]", nested("a", MAX_DEPTH - 1));
    assert!(read(&through_alias).unwrap_err().problem.contains("nested more than"));
}

#[test]
fn aliases_and_size_are_limited() {
    let mut bomb = format!("a0: &a0 {}\n", "x".repeat(6400));
    for level in 1..30 {
        let previous = level - 1;
        bomb += &format!("a{level}: &a{level} [*a{previous}, *a{previous}, *a{previous}]\n");
    }
    assert!(read(&bomb).unwrap_err().problem.contains("aliases copy more than"));
    let error = read_bytes("big.yaml", &vec![0; MAX_BYTES + 1]).unwrap_err();
    assert_eq!(error.to_string(), "big.yaml: it is over the limit of 128 MiB; split it up");
}

#[test]
fn a_long_text_counts_each_time_that_an_alias_repeats_it() {
    let repeated =
        |anchored: &str, times| format!("a: &a {anchored}\nb: [{}]", "*a,".repeat(times));
    let long = "x".repeat(100_000);
    for anchored in [long.clone(), format!("\n  ? {long}\n  : 1")] {
        let problem = read(&repeated(&anchored, 10_000)).unwrap_err().problem;
        assert!(problem.ends_with("values or 64 MiB"), "{problem}");
    }
    let (mut reader, half) = (crate::manifest::Reader::default(), repeated(&long, 400));
    assert!(reader.read_text("first", &half).is_ok() && !reader.is_over_limit());
    assert!(reader.read_text("second", &half).is_err() && reader.is_over_limit());
}

#[test]
fn lists_give_way_to_their_items_and_custom_resources_do_not() {
    let text = "
kind: List
items:
- {apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}]}
- {apiVersion: v1, kind: List, items: null}
- {apiVersion: x/v1, kind: AllowList, metadata: {name: b}, items: [10.0.0.1]}
- {apiVersion: x/v1, kind: AllowList, metadata: {name: c}, items: []}
";
    let objects = expand_lists(read_text("", text).unwrap()).unwrap();
    let names: Vec<_> =
        objects.iter().map(|d| d.object.object_ref().unwrap().to_string()).collect();
    assert_eq!(names, ["ConfigMap a", "AllowList b", "AllowList c"]);
    let error = expand_lists(read_text("app.yaml", "kind: List\nitems: [1]").unwrap()).unwrap_err();
    assert_eq!(error.to_string(), "app.yaml, line 1: items[0] is not a map");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn damaged_input_never_panics(
        line in prop::sample::select(KUBECTL_ANSWERS.lines().collect::<Vec<_>>()),
        edits in prop::collection::vec((any::<prop::sample::Index>(), "[-\\[\\]{}:,&*!|>'\"#%?\n\r\t é\u{FEFF}]{0,3}"), 1..5),
    ) {
        let case: Json = serde_json::from_str(line).unwrap();
        let mut bytes = case["text"].as_str().unwrap().as_bytes().to_vec();
        for (place, insert) in edits {
            let place = place.index(bytes.len() + 1);
            bytes.splice(place..bytes.len().min(place + 1), insert.bytes());
        }
        if let Err(error) = read_bytes("app.yaml", &bytes).and_then(expand_lists) {
            prop_assert!(error.origin.line.is_some_and(|line| line > 0), "{}", error);
        }
    }
}
