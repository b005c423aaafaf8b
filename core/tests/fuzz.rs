//! Feeds the parsers damaged copies of valid input. `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or another search.
//!
//! None may panic, and each has a law for what it accepts. A finding becomes a case beside its parser.

use std::panic::catch_unwind;

use k8s::quantity::Quantity;
use provider_core::expression::Expression;
use provider_core::manifest::{read_text, to_yaml};
use provider_core::pulumi::path::Path;
use serde_json::{Value, json};

const FRAGMENTS: [&str; 24] = [
    "\n",
    "  ",
    "- ",
    ": ",
    "\"",
    "'",
    "\\",
    "[",
    "]",
    "{",
    "}",
    "(",
    ")",
    ".",
    "*",
    "é",
    "\u{2028}",
    "\0",
    "-",
    "0",
    "e",
    "9223372036854775808",
    "e999",
    "==",
];

fn fuzz(samples: &[&str], law: fn(&str)) {
    let setting = |name, default| {
        std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
    };
    let mut random = fastrand::Rng::with_seed(setting("FUZZ_SEED", 1));
    for _ in 0..setting("FUZZ_ROUNDS", 3000) {
        let mut text: Vec<char> = random.choice(samples).unwrap().chars().collect();
        for _ in 0..random.usize(1..4) {
            let donor: Vec<char> = random.choice(samples).unwrap().chars().collect();
            let insert = match random.u8(..3) {
                0 => random.choice(FRAGMENTS).unwrap().chars().collect(),
                1 => donor[span(&mut random, donor.len(), 12)].to_vec(),
                _ => Vec::new(),
            };
            text.splice(span(&mut random, text.len(), 3), insert);
        }
        let text = String::from_iter(text);
        assert!(catch_unwind(|| law(&text)).is_ok(), "the input was {text:?}");
    }
}

fn span(random: &mut fastrand::Rng, length: usize, longest: usize) -> std::ops::Range<usize> {
    let start = random.usize(..=length);
    start..length.min(start + random.usize(..=longest))
}

#[test]
fn a_manifest_that_is_read_can_be_written_and_read_again() {
    let cases = include_str!("../src/manifest/tests/kubectl-answers.jsonl").lines();
    let cases: Vec<Value> = cases.map(|line| serde_json::from_str(line).unwrap()).collect();
    fuzz(&cases.iter().map(|case| case["text"].as_str().unwrap()).collect::<Vec<_>>(), |text| {
        for document in read_text("fuzz", text)
            .unwrap_or_default()
            .into_iter()
            .filter(|it| it.object != json!({}))
        {
            let again = read_text("written", &to_yaml(&document.object)).unwrap();
            assert_eq!(again.iter().map(|it| &it.object).collect::<Vec<_>>(), [&document.object]);
        }
    });
}

#[test]
fn an_expression_is_refused_with_a_message_or_can_be_evaluated() {
    let samples = [
        "condition=Ready=False",
        "containersReady",
        r#"jsonpath={.status.conditions[?(@.type=="A"||@.type=="Ready")].status}=True"#,
        r"jsonpath={.metadata.labels.a\.b/my-key}",
        "jsonpath={..items[*]['name'][0:2:-1]}=1",
        "jsonpath={.items[?match(@.name, 'a.*') && length(@) > 1]}",
        "cel=status.conditions.exists(c, c.type == 'Ready' && c.status != \"False\")",
        "cel=has(status.replicas) ? status.replicas - 1 >= 2 * size(items) % 3 : -status.replicas / 0 < 1.5",
        "cel=items[0].name.startsWith('a') || items.map(i, i.name)[1].substring(1, 2).matches('^a+$')",
        "cel=timestamp(status.since) + duration('1h') > timestamp('2020-01-01T00:00:00Z') && status.?phase.orValue('') in ['Up']",
    ];
    fuzz(&samples, |text| {
        match Expression::parse(text) {
        Err(error) => assert!(!error.to_string().is_empty()),
        Ok(expression) => drop(expression.evaluate(&json!({
            "metadata": {"labels": {"a.b/my-key": "é"}},
            "items": [{"name": "a"}, {"name": "éé"}, null],
            "status": {"replicas": 3, "since": "2026-01-01T00:00:00Z", "conditions": [{"type": "Ready", "status": "True"}]},
        }))),
    }
    });
}

#[test]
fn a_quantity_is_the_same_with_a_leading_zero() {
    fuzz(&["0.5", "500m", "1.5Gi", "1Ei", "+12e-3", "-1E6", "100000000n"], |text| {
        if let Some(quantity) = Quantity::parse(text) {
            let (sign, digits) = text.split_at(usize::from(text.starts_with(['+', '-'])));
            assert_eq!(Quantity::parse(&format!("{sign}0{digits}")), Some(quantity));
        }
    });
}

#[test]
fn a_path_that_is_read_can_be_printed_and_read_again() {
    fuzz(
        &[
            "spec.containers[0].image",
            r#"metadata.labels["a.b/\"c"]"#,
            "spec.*.ports[*]",
            "data.my-key",
        ],
        |text| {
            if let Ok(path) = Path::parse(text) {
                assert_eq!(Path::parse(&path.to_string()), Ok(path));
            }
        },
    );
}
