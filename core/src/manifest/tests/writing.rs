use proptest::prelude::*;
use serde_json::json;

use super::{read, seeded};
use crate::manifest::to_yaml;
use k8s::object::Json;

#[test]
fn objects_are_written_in_block_style() {
    let object = json!({
        "args": ["--port=80", "yes", "0644", "1:30", "2020-01-01", "500m", ""],
        "data": {"script": "set -e\n\n  run\n", "on": "a: b"},
        "empty": [{}, [], null],
        "ports": [{"port": 80.0, "weight": 1e-7}],
    });
    insta::assert_snapshot!(to_yaml(&object), @r#"
    args:
    - --port=80
    - "yes"
    - "0644"
    - "1:30"
    - "2020-01-01"
    - 500m
    - ""
    data:
      "on": "a: b"
      script: |
        set -e

          run
    empty:
    - {}
    - []
    - null
    ports:
    - port: 80
      weight: 1.0e-7
    "#);
}

fn any_text() -> impl Strategy<Value = String> {
    prop_oneof![
        4 => "[-a0-9 :#\n\t\r.'\"\\\\<|>_xe\u{85}\u{2028}\u{FEFF}]{0,8}",
        2 => "(yes|No|null|~|<<|---|\\.\\.\\.|\\.inf|0x1F|1e3|a\n---\nb)",
        2 => any::<String>(),
        1 => "k{1020,1030}",
        1 => "[a \n]{70,200}",
        1 => "[a ]{70,200}",
    ]
}

fn any_object() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        any::<f64>().prop_map(crate::manifest::scalar::number),
        any_text().prop_map(Json::from),
    ];
    let map = |values| prop::collection::vec((any_text(), values), 0..4).prop_map(Json::from_iter);
    let value = leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from), map(inner)]
    });
    map(value.boxed())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_written_reads_back_unchanged(objects in prop::collection::vec(any_object(), 0..4)) {
        let yaml = objects.iter().map(to_yaml).collect::<Vec<_>>().join("---\n");
        prop_assert_eq!(&read(&yaml).unwrap(), &objects);
        prop_assert_eq!(&read(&yaml.replace('\n', "\r\n")).unwrap(), &objects);
        let json: String = objects.iter().map(|object| format!("{object:#}")).collect();
        prop_assert_eq!(&read(&json).unwrap(), &objects);
    }
}
