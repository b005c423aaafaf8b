//! Seeded property tests: the same inputs on every run.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::tests::widget;
use super::*;

const VALID: &[&str] = &[
    "containersReady",
    "condition=Ready=False",
    r"jsonpath={.metadata.labels.app\.example\.com/part-of}=shop",
    "jsonpath={.status.shards[?(@.name=='b}' || length(@.name) > 1)].state}=Up",
    "jsonpath={..conditions[-1:0:-1]['type','status']}",
    "cel=status.shards.exists(s, s.state == 'Up' && s.name.matches('^b')) ? spec.replicas / 2 > 0 : !has(status.url)",
    r#"cel=status.?phase.orValue("é").substring(1, 2) in ['p', r'\'] && int(status.ratio) % 2 == 1"#,
];

/// Pieces of all three grammars, and what trips parsers up.
const PIECES: &str = "( ) [ ] { } . .. , : ? @ $ * = == != ! - + / % && || \\ \\. ' \" ''' é 💥 \n \0 0 -1 1e999 \
    9223372036854775807 status self null true has( .map(x, .size() my-key [?";

fn piece() -> impl Strategy<Value = &'static str> {
    select(PIECES.split(' ').chain([" ", ""]).collect::<Vec<_>>())
}

/// A valid expression, with a few stretches replaced.
fn damaged() -> impl Strategy<Value = String> {
    let edits = prop::collection::vec((any::<Index>(), 0..4_usize, piece()), 0..4);
    (select(VALID), edits).prop_map(|(valid, edits)| {
        let mut letters: Vec<char> = valid.chars().collect();
        for (place, length, piece) in edits {
            let start = place.index(letters.len() + 1);
            letters.splice(start..letters.len().min(start + length), piece.chars());
        }
        letters.into_iter().collect()
    })
}

fn random_pieces() -> impl Strategy<Value = String> {
    let form = select(&["", "condition=", "jsonpath={", "cel="][..]);
    (form, prop::collection::vec(piece(), 0..10), select(&["", "}", "}=a"][..]))
        .prop_map(|(form, pieces, end)| format!("{form}{}{end}", pieces.concat()))
}

fn any_json() -> impl Strategy<Value = Json> {
    let leaf = select(vec![
        json!(null),
        json!(true),
        json!(0),
        json!(i64::MIN),
        json!(u64::MAX),
        json!(0.5),
        json!(""),
        json!("Up"),
    ]);
    let key = || {
        select(
            &[
                "status",
                "spec",
                "conditions",
                "type",
                "shards",
                "phase",
                "ratio",
                "observedGeneration",
            ][..],
        )
    };
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Json::from),
            prop::collection::vec((key(), inner), 0..5).prop_map(Json::from_iter),
        ]
    })
}

fn check(source: &str, object: &Json) -> Result<(), TestCaseError> {
    match Expression::parse(source) {
        Ok(expression) => {
            prop_assert_eq!(expression.to_string(), source.trim());
            let outcome = expression.evaluate(object);
            prop_assert_eq!(&outcome, &Expression::parse(source.trim()).unwrap().evaluate(object));
            if let Some(Outcome::Holds(seen) | Outcome::NotYet(seen) | Outcome::Invalid(seen)) =
                outcome
            {
                prop_assert!(!seen.is_empty());
            }
        }
        Err(error) => {
            prop_assert!((1..=source.chars().count() + 1).contains(&error.position), "{error}");
            prop_assert!(
                !error.problem.is_empty() && !error.problem.contains("gave up"),
                "{error}"
            );
        }
    }
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_text_parses_or_is_located(source in prop_oneof![damaged(), random_pieces(), "\\PC{0,30}"]) {
        check(&source, &widget())?;
    }

    #[test]
    fn any_object_gets_an_outcome(source in select(VALID), object in any_json()) {
        prop_assert!(Expression::parse(source).is_ok());
        check(source, &object)?;
    }

    #[test]
    fn any_key_of_a_label_is_reached_in_kubectls_spelling(key in "[a-z][a-z0-9./_-]{0,12}", value in "[!-<>-~][!-~]{0,8}") {
        let source = format!("jsonpath={{.labels.{}}}={value}", key.replace('.', "\\."));
        let outcome = Expression::parse(&source).unwrap().evaluate(&json!({"labels": {key: value}}));
        prop_assert!(matches!(outcome, Some(Outcome::Holds(_))), "{source}: {outcome:?}");
    }

    #[test]
    fn no_expression_quotes_a_secrets_data(source in damaged()) {
        let mut secret = serde_json::from_str::<Json>(&widget().to_string().replace("Up", "hunter2")).unwrap();
        secret["kind"] = json!("Secret");
        let outcome = Expression::parse(&source).ok().and_then(|expression| expression.evaluate(&secret));
        let said = format!("{outcome:?}");
        prop_assert!(!said.contains("hunter2"), "{source}: {said}");
    }
}
