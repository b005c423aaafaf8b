//! The quick reader may give up, but what it reads must be what the parser reads.
//!
//! `FUZZ_ROUNDS` and `FUZZ_SEED` make a longer or another search.

use fastrand::Rng;

use crate::manifest::usage::Usage;
use crate::manifest::{MAX_DEPTH, block, yaml};
use k8s::object::Json;

const KEYS: &[&str] = &[
    "a", "b", "c", "d/e.f", "g h", "on", "1.0", "'q'", "\"q\"", "-k", "k#", "é", "a:b", "$ref",
    "''",
];
const ODD_KEYS: &[&str] =
    &["<<", "~", "? k", "&k k", "k ", "---", "... k", "[k]", "'k''s'", "!!str k"];

/// `\n` stands for a line break with more indentation.
const VALUES: &[&str] = &[
    "",
    "v",
    "v w  ",
    "yes",
    "0644",
    "1e3",
    "~",
    "--flag=a:b",
    "v # c",
    "v#c",
    "# c",
    "http://a",
    "'v: #'",
    "\"v\" # c",
    "''",
    "'it''s'",
    "\"a\\nb\"",
    "{}",
    "[]",
    "[a, {b: c}]",
    "[a,\nb]",
    "é\u{A0}",
    "v\nw",
    "v\n- w",
    "v\n\nw",
    "'v\nw'",
    "\"v\\\n# w\"",
    "|",
    "|\nv\n # w\n",
    "|-\n# v",
    "|+\nv\n\n",
    "|+\n",
    ">\nv\nw\n\n x",
    "|2\n v",
    ">- # c\nv: w",
    "!!str 1",
    "!!binary aGk=",
    "v, [w]",
    "<<",
    "=",
    "?v",
    ":v",
];
const ODD_VALUES: &[&str] = &[
    "&a v",
    "*a",
    "&a",
    "!!map",
    "v: w",
    "v:",
    "-",
    "- v",
    "\"v\"w",
    "\"v\"#c",
    "'v",
    "[v",
    ".inf",
    "@v",
    "v\nw: x",
    "v # c\nw",
    "\nv",
    "{} v",
    "v\tw",
    "v\u{85}w",
    "v\u{2028}",
    "\u{FEFF}v",
    "v\u{7F}",
];
const DAMAGE: &[&str] = &[
    "", " ", "  ", "\n", "\n\n", "\n# c\n", "\n   \n", "-", "- ", ":", ": ", "#", "'", "\"", "\r",
    "\n...\n",
];

/// Whether the quick reader reads the text.
#[track_caller]
fn check(text: &str) -> bool {
    let Some(quick) = block::read(text, yaml::parse_entry) else { return false };
    let parsed = yaml::Reader::new(&mut Usage::default()).parse(text).ok();
    assert_eq!(Some(vec![quick]), parsed, "{text:?}");
    true
}

#[test]
fn usual_manifests_are_read_the_quick_way() {
    for text in [
        "# c\n\na:\n  b: 1 # c\n  c:\n  - d: 'e'\n    f: {}\n  - - \"g\"\n  -\n    h:\ni: []\n",
        "a: |\n  é\n  # b\n\nc: d\n  e\nf: [g, \"h\\n\"]\n",
    ] {
        assert!(check(text), "{text}");
    }
}

#[test]
fn it_agrees_on_what_kubectl_was_asked() {
    for case in include_str!("kubectl-answers.jsonl").lines() {
        let case: Json = serde_json::from_str(case).unwrap();
        check(&format!("{}\n", case["text"].as_str().unwrap()));
    }
}

#[test]
fn it_agrees_at_the_limits() {
    for depth in MAX_DEPTH - 4..MAX_DEPTH + 2 {
        let maps: String = (0..depth).map(|level| format!("\n{}a:", " ".repeat(level))).collect();
        for leaf in ["1", "{}", "[[1]]"] {
            check(&format!("{maps} {leaf}\n"));
            check(&format!("{}{leaf}\n", "- ".repeat(depth)));
        }
    }
    for length in 990..1030 {
        check(&format!("{}: 1\n", "k".repeat(length)));
        check(&format!("a:\n- '{}': 1\n", "k".repeat(length)));
    }
}

#[test]
fn it_agrees_on_random_and_damaged_documents() {
    let setting = |name, default| {
        std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
    };
    let (mut random, rounds) =
        (Rng::with_seed(setting("FUZZ_SEED", 1)), setting("FUZZ_ROUNDS", 20_000));
    let mut read = 0;
    for _ in 0..rounds {
        let (mut text, column) = (String::new(), random.usize(..2));
        text += &" ".repeat(column);
        write_collection(&mut random, &mut text, column, 3);
        for _ in 0..random.usize(..3) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.usize(..3));
            text.replace_range(start..end, random.choice(DAMAGE).unwrap());
        }
        read += u64::from(check(&text));
    }
    assert!(read > rounds / 4, "only {read} were read");
}

/// The text is at `column` already.
fn write_collection(random: &mut Rng, text: &mut String, column: usize, depth: usize) {
    let choose = |random: &mut Rng, usual: &[&'static str], odd: &[&'static str]| {
        let choices = if random.u8(..30) == 0 { odd } else { usual };
        *random.choice(choices).unwrap()
    };
    let is_list = random.u8(..3) == 0;
    for index in 0..random.usize(1..4) {
        *text += &" ".repeat(if index == 0 { 0 } else { column });
        *text += &if is_list { "-".into() } else { format!("{}:", choose(random, KEYS, ODD_KEYS)) };
        let step = random.usize(1..4);
        let break_at = |column| format!("\n{}", " ".repeat(column));
        if depth == 0 || random.bool() {
            let value = choose(random, VALUES, ODD_VALUES).replace('\n', &break_at(column + step));
            *text += &format!(" {value}\n");
        } else if is_list && random.bool() {
            *text += &" ".repeat(step);
            write_collection(random, text, column + 1 + step, depth - 1);
        } else {
            let inner = column + if random.u8(..4) == 0 { 0 } else { step };
            *text += &break_at(inner);
            write_collection(random, text, inner, depth - 1);
        }
    }
}
