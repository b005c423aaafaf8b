//! What a chart's templates get from elsewhere than their values: by `lookup`, or at random.
//!
//! Either may be a secret. To see which fields depend on a `lookup`, we render a copy of the chart in
//! which each result passes through a template of ours, which puts stand-ins in the place of its data.

use k8s::object::Json;

/// The template functions whose result is random. `now` is left out, since a time is no secret.
const RANDOM: [&str; 18] = [
    "randAlphaNum",
    "randAlpha",
    "randNumeric",
    "randAscii",
    "randBytes",
    "randInt",
    "shuffle",
    "uuidv4",
    "bcrypt",
    "htpasswd",
    "encryptAES",
    "genPrivateKey",
    "genCA",
    "genCAWithKey",
    "genSelfSignedCert",
    "genSelfSignedCertWithKey",
    "genSignedCert",
    "genSignedCertWithKey",
];

/// What is put after each call of `lookup`. Backquotes need no escape inside YAML or another string.
const FILTER_CALL: &str = " | include `pulumi.lookup` | fromJson ";

/// What `lookup` finds in the copy of a chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LookupFilter {
    /// For Secrets and ConfigMaps.
    config: Found,
    other_kinds: Found,
}

/// What `lookup` finds of an object that exists. The filter's template knows these by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Found {
    /// The object, with stand-ins for its texts and numbers.
    StandIns,
    /// Nothing, for a chart that parses or checks what it reads.
    Absent,
    /// The object as it is, for a chart that fails with anything else.
    Unchanged,
}

impl LookupFilter {
    /// In the order in which they are tried.
    pub const ALL: [Self; 5] = [
        Self { config: Found::StandIns, other_kinds: Found::StandIns },
        Self { config: Found::Absent, other_kinds: Found::StandIns },
        Self { config: Found::StandIns, other_kinds: Found::Absent },
        Self { config: Found::Absent, other_kinds: Found::Absent },
        Self { config: Found::StandIns, other_kinds: Found::Unchanged },
    ];

    /// Whether the copy gets none of the cluster's values, so that a comparison shows where they went.
    pub fn replaces_everything(self) -> bool {
        self.other_kinds != Found::Unchanged
    }

    /// The text of a file for the chart's `templates/`, which defines the filter.
    pub fn template(self) -> String {
        include_str!("lookup_filter.tpl")
            .replace("FOR_CONFIG", &format!("{:?}", self.config))
            .replace("FOR_OTHER_KINDS", &format!("{:?}", self.other_kinds))
    }
}

pub fn calls_lookup(text: &str) -> bool {
    calls_any(text, &["lookup"])
}

pub fn calls_random_function(text: &str) -> bool {
    calls_any(text, &RANDOM)
}

/// Whether one of the functions stands as a word of its own in a template action that is not a comment.
fn calls_any(text: &str, functions: &[&str]) -> bool {
    let actions = text.split("{{").skip(1).filter_map(|rest| rest.split_once("}}"));
    let is_code = |action: &&str| !action.trim_start_matches(['-', ' ']).starts_with("/*");
    let is_separator = |c: char| c.is_whitespace() || "()|=".contains(c);
    actions
        .map(|(action, _)| action)
        .filter(is_code)
        .any(|action| action.split(is_separator).any(|word| functions.contains(&word)))
}

/// Passes each `lookup` in a chart's values through the filter, since charts give values to `tpl`.
pub fn filter_lookups_in_values(values: &mut Json) {
    match values {
        Json::String(text) => *text = with_filtered_lookups(text),
        Json::Array(items) => items.iter_mut().for_each(filter_lookups_in_values),
        Json::Object(fields) => fields.values_mut().for_each(filter_lookups_in_values),
        _ => {}
    }
}

/// The template with the result of each `lookup` piped through the [`LookupFilter`].
pub fn with_filtered_lookups(template: &str) -> String {
    let mut rewritten = String::new();
    let mut rest = template;
    while let Some((text, action)) = rest.split_once("{{") {
        rewritten += text;
        rewritten += "{{";
        let is_comment = action.trim_start_matches(['-', ' ']).starts_with("/*");
        rest = if is_comment { action } else { copy_action(action, &mut rewritten) };
    }
    rewritten + rest
}

/// Copies an action, up to its closing braces, and returns the text from there on.
fn copy_action<'a>(mut rest: &'a str, rewritten: &mut String) -> &'a str {
    // For the action, and for each open parenthesis in it: whether its present command is a `lookup`.
    let mut is_in_lookup = vec![false];
    while !rest.is_empty() {
        let is_end = rest.starts_with("}}") || rest.starts_with("-}}");
        let token = next_token(rest);
        let current = is_in_lookup.len() - 1;
        if (is_end || token == "|" || token == ")") && is_in_lookup[current] {
            *rewritten += FILTER_CALL;
            is_in_lookup[current] = false;
        }
        if is_end {
            break;
        }
        match token {
            "lookup" => is_in_lookup[current] = true,
            "(" => is_in_lookup.push(false),
            ")" if current > 0 => is_in_lookup.truncate(current),
            _ => {}
        }
        if token.starts_with('"') {
            // The string may be a template for `tpl`.
            *rewritten += &with_filtered_lookups(token);
        } else {
            *rewritten += token;
        }
        rest = &rest[token.len()..];
    }
    rest
}

/// The string, the name or else the character that a part of an action starts with.
fn next_token(text: &str) -> &str {
    let is_in_name = |c: char| c.is_alphanumeric() || "_.$".contains(c);
    let mut characters = text.char_indices();
    let length = match characters.next() {
        Some((_, quote @ ('"' | '`'))) => loop {
            match characters.next() {
                Some((_, '\\')) if quote == '"' => drop(characters.next()),
                Some((at, character)) if character == quote => break at + 1,
                Some(_) => {}
                None => break text.len(),
            }
        },
        // A template inside a quoted string has its own quotes escaped.
        Some((_, '\\')) if text[1..].starts_with('"') => 2,
        Some((_, first)) if is_in_name(first) => {
            text.find(|c| !is_in_name(c)).unwrap_or(text.len())
        }
        Some((_, first)) => first.len_utf8(),
        None => 0,
    };
    &text[..length]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_follows_each_lookup_and_nothing_else() {
        // `§` stands for the filter.
        for expected in [
            r#"a: {{ (lookup "v1" "Secret" .Release.Namespace "a)|"§).data.key | b64dec }}"#,
            r#"{{- $old := lookup "v1" "Secret" (include "ns" .) (printf "%s" .a | lower) §-}} b"#,
            r#"{{ if and .a (.name | lookup "v1" "Secret" "ns" §| empty) }}{{ lookup $a $b $c $d§}}"#,
            r#"a: "{{ (lookup \"v1\" \"Secret\" \"a\" \"b\"§).data }}""#,
            r#"{{ tpl "{{ lookup $a $b $c $d §}}" . }}"#,
            r#"lookup {{ .Values.lookup }} {{ $lookup }} {{ include "lookup" . }} {{/* lookup " */}} {{ "é"#,
        ] {
            let template = expected.replace('§', "");
            assert_eq!(with_filtered_lookups(&template).replace(FILTER_CALL, "§"), expected);
        }
    }

    #[test]
    fn a_random_function_is_found_only_where_it_is_called() {
        assert!(calls_random_function("{{ .Values.key | default (randAlphaNum 8) }}"));
        assert!(calls_random_function("{{ print (uuidv4) }}"));
        assert!(!calls_random_function("randAlphaNum {{ .Values.genCA }} {{/* uuidv4 */}}"));
    }
}
