use serde_json::json;

use super::*;

pub(super) fn widget() -> Json {
    json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"name": "w", "generation": 2, "labels": {"app.example.com/part-of": "shop", "my-key": "x"}},
        "spec": {"replicas": 3},
        "status": {
            "observedGeneration": 2,
            "phase": "Up",
            "readyReplicas": 2,
            "ratio": 1.0,
            "open": true,
            "token": "YQ==",
            "since": null,
            "shards": [{"name": "a", "state": "Down"}, {"name": "b}", "state": "Up"}],
            "conditions": [
                {"type": "Ready", "status": "False", "reason": "Scaling", "message": "2 of 3"},
                {"type": "Synced", "status": "True"},
                {"type": "Old", "status": "True", "observedGeneration": 1},
            ],
        },
    })
}

fn outcome(source: &str, object: &Json) -> String {
    match Expression::parse(source).unwrap().evaluate(object).unwrap() {
        Outcome::Holds(seen) => format!("holds: {seen}"),
        Outcome::NotYet(seen) => format!("not yet: {seen}"),
        Outcome::Invalid(seen) => format!("invalid: {seen}"),
    }
}

#[track_caller]
fn check(object: &Json, cases: &[(&str, &str)]) {
    let wrong: Vec<_> = cases
        .iter()
        .map(|(source, expected)| (source, expected, outcome(source, object)))
        .filter(|(_, expected, actual)| *expected != actual)
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn conditions_match_in_any_case() {
    check(
        &widget(),
        &[
            ("condition=Synced", "holds: condition Synced is True"),
            ("condition=ready=FALSE", "holds: condition ready is False (Scaling): 2 of 3"),
            ("condition=Ready", "not yet: condition Ready is False (Scaling): 2 of 3"),
            ("condition=Old", "not yet: the status describes generation 1, not yet 2"),
            (
                "condition=Gone=False",
                "not yet: there is no condition Gone, only Ready, Synced, Old",
            ),
        ],
    );
    check(&json!({}), &[("condition=Ready", "not yet: the status has no conditions yet")]);
}

#[test]
fn paths_compare_as_text() {
    check(
        &widget(),
        &[
            ("jsonpath={.status.phase}=Up", "holds: .status.phase is \"Up\""),
            ("jsonpath={$.status.phase}=up", "not yet: $.status.phase is \"Up\""),
            ("jsonpath={status.readyReplicas}=2", "holds: status.readyReplicas is 2"),
            ("jsonpath={.status.ratio}=1", "holds: .status.ratio is 1.0"),
            ("jsonpath={.status.open}=true", "holds: .status.open is true"),
            ("jsonpath={.status.token}=YQ==", "holds: .status.token is \"YQ==\""),
            ("jsonpath={.status.shards}", "holds: .status.shards is a list of 2"),
            ("jsonpath={.status.url}", "not yet: .status.url matches nothing"),
            ("jsonpath={.metadata.labels.my-key}=x", "holds: .metadata.labels.my-key is \"x\""),
            ("jsonpath={..my-key}=x", "holds: ..my-key is \"x\""),
            (
                r"jsonpath={..labels.app\.example\.com/part-of}",
                r#"holds: ..labels.app\.example\.com/part-of is "shop""#,
            ),
            (
                "jsonpath={..[?(@.name=='b}')].state}=Up",
                "holds: ..[?(@.name=='b}')].state is \"Up\"",
            ),
            (
                "jsonpath={[?(@.ratio>=1.0e-1)].phase}=Up",
                "holds: [?(@.ratio>=1.0e-1)].phase is \"Up\"",
            ),
            (
                "jsonpath={.spec}=3",
                "invalid: .spec is a map, which can't equal a text; point to a field inside it",
            ),
        ],
    );
}

#[test]
fn a_wildcard_holds_when_any_match_does() {
    let either =
        r#"jsonpath={.status.conditions[?(@.type=="Ready"||@.type=="Synced")].status}=True"#;
    assert!(outcome(either, &widget()).starts_with("holds"));
    check(
        &widget(),
        &[
            (
                "jsonpath={.status.shards[*].state}=Down",
                "holds: .status.shards[*].state is \"Down\"",
            ),
            ("jsonpath={.status.shards[*].state}=Up", "holds: .status.shards[*].state is \"Up\""),
            (
                "jsonpath={.status.shards[*].state}=Off",
                "not yet: .status.shards[*].state is \"Down\", \"Up\"",
            ),
            ("cel=status.shards.all(s, s.state == 'Up')", "not yet: status.shards is a list of 2"),
        ],
    );
}

#[test]
fn cel_reads_top_level_fields_and_waits_for_missing_ones() {
    check(
        &widget(),
        &[
            ("cel=status.phase == 'Up'", "holds: status.phase is \"Up\""),
            (
                "cel=status.readyReplicas >= spec.replicas - 1",
                "holds: status.readyReplicas is 2, spec.replicas is 3",
            ),
            (
                "cel=status.readyReplicas == spec.replicas",
                "not yet: status.readyReplicas is 2, spec.replicas is 3",
            ),
            ("cel=status.url != ''", "not yet: status.url is not set"),
            ("cel=data.key == 'x'", "not yet: data.key is not set"),
            (
                "cel=status.url != '' || status.open",
                "holds: status.url is not set, status.open is true",
            ),
            ("cel=!has(self.data)", "holds: self.data is not set"),
            ("cel=status.?url.orValue('') == ''", "holds: status is a map"),
            ("cel=status.phase.lowerAscii().matches('^u')", "holds: status.phase is \"Up\""),
            ("cel=string(base64.decode(status.token)) == 'a'", "holds: status.token is \"YQ==\""),
            (
                "cel=status.shards[2].state == 'Up'",
                "not yet: it reads past the end of a list: status.shards is a list of 2",
            ),
            ("cel=status.since", "not yet: status.since is null"),
            ("cel=status.phase", "invalid: its value is of type string, not true or false"),
        ],
    );
}

#[test]
fn nothing_holds_on_the_status_of_an_earlier_generation() {
    let stale = "not yet: the status describes generation 1, not yet 2";
    for observed in [json!(1), json!("1")] {
        let mut object = widget();
        object["status"]["observedGeneration"] = observed;
        check(
            &object,
            &[
                ("condition=Synced", stale),
                ("jsonpath={.status.phase}", stale),
                ("cel=true", stale),
            ],
        );
        object["status"]["conditions"][1]["observedGeneration"] = json!(2);
        check(&object, &[("condition=Synced", "holds: condition Synced is True")]);
    }
}

#[test]
fn the_data_of_a_secret_is_never_quoted() {
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "data": {"password": "aHVudGVyMg=="}});
    for source in [
        "jsonpath={.data.password}",
        "jsonpath={.data.*}=other",
        "jsonpath={.data}=other",
        "cel=data.password == 'other'",
        "cel=data.password + 1 == 2",
        "cel=int(data.password) == 1",
        "cel=data[data.password] == ''",
        "cel=data.password",
    ] {
        let said = outcome(source, &secret);
        assert!(!said.contains("aHVudGVyMg"), "{source}: {said}");
    }
}

#[test]
fn an_expression_prints_as_written() {
    for source in [
        "ready",
        "endpoints",
        "reachable",
        "containersReady",
        "condition=A=b",
        "jsonpath={ .a }",
        "cel= a",
    ] {
        assert_eq!(Expression::parse(&format!(" {source}\n")).unwrap().to_string(), source);
    }
    assert_eq!(Expression::Ready.evaluate(&widget()), None);
}

#[test]
fn mistakes_are_located() {
    let errors = [
        "",
        "Ready",
        "jsonPath={.a}",
        "status.phase == 'Up'",
        "condition=",
        "condition=Ready=",
        "condition=Ready==True",
        "condition=Ready!=True",
        "condition='Ready'",
        "jsonpath='{.a}'=b",
        "jsonpath=.a",
        "jsonpath={.a",
        "jsonpath={}",
        "jsonpath={.a}=",
        "jsonpath={.a}==b",
        "jsonpath={.a}!=b",
        "jsonpath={.my-key.b[}",
        "jsonpath={.é[?(@.a=1)]}",
        "jsonpath={..a..b..c..d}",
        "cel=",
        "cel=status.phase = 'Up'",
        "  cel='é' == == 1",
        "cel=(a",
        "cel=a.startswith('b')",
        "cel=a.all(b, b.all(c, c.all(d, d.all(e, e))))",
    ]
    .map(|source| Expression::parse(source).unwrap_err().to_string());
    insta::assert_snapshot!(errors.join("\n"));
}

/// On a stack of the size that the plugin's worker threads have.
#[test]
fn huge_and_deep_input_is_refused_without_exhausting_the_stack() {
    let nested =
        |open: &str, close: &str, depth| format!("{}a{}", open.repeat(depth), close.repeat(depth));
    let refused = [
        format!("cel={}", "a".repeat(10_000_000)),
        format!("cel={}", nested("(", ")", 1000)),
        format!("cel={}", nested("[", "]", 13)),
        format!("cel={}", nested("", ".a", 1500)),
        format!("cel={}", nested("", "+a", 1500)),
        format!("cel={}", nested("", "[0]", 1000)),
        format!("cel={}", nested("a?a:", "", 900)),
        format!("cel=r'\\' + {} + ''", nested("(", ")", 1000)),
        format!("jsonpath={{{}}}", nested("[?@", "]", 500)),
        format!("jsonpath={{[?{}]}}", nested("(", ")", 1000)),
    ];
    let accepted = [
        format!("cel={}", nested("(", ")", 12)),
        format!("cel={}", nested("a == 1 && ", "", 300)),
        format!("cel={}", nested("!", "", 2000)),
        format!("jsonpath={{{}.a{}}}", "[?@".repeat(6), "]".repeat(6)),
    ];
    let check_all = move || {
        for source in refused {
            assert!(
                Expression::parse(&source).unwrap_err().to_string().len() < 400,
                "{source:.40}"
            );
        }
        for source in accepted {
            assert!(Expression::parse(&source).unwrap().evaluate(&widget()).is_some());
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check_all).unwrap().join().unwrap();
}
