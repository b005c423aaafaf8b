//! `awaitRules`: options for every object that matches a pattern.

use super::layer::Layer;
use crate::pulumi::findings::Findings;
use crate::pulumi::inputs::Input;
use crate::pulumi::value::{Map, Value};
use crate::suggest::did_you_mean;

/// The keys of `match`, besides `labels`, with the field that each looks at.
const FIELDS: [(&str, &[&str]); 4] = [
    ("apiVersion", &["apiVersion"]),
    ("kind", &["kind"]),
    ("namespace", &["metadata", "namespace"]),
    ("name", &["metadata", "name"]),
];

#[derive(Clone, Debug, Default)]
pub struct Rules(Vec<Rule>);

#[derive(Clone, Debug)]
struct Rule {
    fields: Vec<(&'static [&'static str], String)>,
    labels: Vec<(String, String)>,
    options: Layer,
}

#[derive(Debug, thiserror::Error)]
enum InvalidLabels {
    #[error("must map label names to patterns")]
    NotAMap,
    #[error("the label {0:?} must be a quoted string")]
    NotAString(String),
}

impl Rules {
    /// The config key that holds the rules.
    pub const CONFIG_KEY: &str = "awaitRules";

    /// A rule with an unknown value in it is left out.
    pub fn parse(rules: &Value, findings: &mut Findings) -> Self {
        let expected = "a list such as [{match: {kind: Job}, timeoutSeconds: 900}]";
        let rules: &[Value] =
            Input::new(Self::CONFIG_KEY, rules).read_as(expected, findings).unwrap_or_default();
        let known = rules.iter().enumerate().filter(|(_, rule)| !rule.contains_unknown());
        let parse =
            |(index, rule)| Rule::parse(rule, &format!("{}[{index}]", Self::CONFIG_KEY), findings);
        Self(known.map(parse).collect())
    }

    /// For each option, the first matching rule that sets it.
    pub fn layer_for(&self, object: &Value) -> Layer {
        self.0
            .iter()
            .filter(|rule| rule.matches(object))
            .fold(Layer::default(), |layer, rule| layer.or(&rule.options))
    }
}

impl Rule {
    fn parse(rule: &Value, property: &str, findings: &mut Findings) -> Self {
        let mut options = rule.clone();
        let pattern = options.remove(&["match"]).unwrap_or_default();
        let mut rule = Self {
            fields: vec![],
            labels: vec![],
            options: Layer::of_map(&options, property, findings),
        };
        let pattern = Input::new(format!("{property}.match"), &pattern);
        pattern.read_as::<&Map>("an object such as {kind: Job}", findings);
        for (key, input) in pattern.fields().filter(|(_, input)| !input.value.is_null()) {
            rule.add_condition(key, &input, findings);
        }
        rule
    }

    fn add_condition(&mut self, key: &str, input: &Input<'_>, findings: &mut Findings) {
        if key == "labels" {
            self.labels.extend(input.parse(findings, label_patterns).into_iter().flatten());
        } else if let Some((_, field)) = FIELDS.iter().find(|(name, _)| *name == key) {
            let pattern =
                input.read_as::<&str>("a string, in which * stands for any text", findings);
            self.fields.extend(pattern.map(|pattern| (*field, pattern.into())));
        } else {
            let meant = did_you_mean(key, FIELDS.iter().map(|(name, _)| *name).chain(["labels"]));
            findings.fail(&input.property, format!("a rule cannot match on {key:?}.{meant}"));
        }
    }

    fn matches(&self, object: &Value) -> bool {
        let label = |name: &str| object.at(&["metadata", "labels", name]).as_str();
        self.fields.iter().all(|(field, pattern)| {
            wildcard(pattern, object.at(field).as_str().unwrap_or_default())
        }) && self
            .labels
            .iter()
            .all(|(name, pattern)| label(name).is_some_and(|value| wildcard(pattern, value)))
    }
}

fn label_patterns(labels: &Value) -> Result<Vec<(String, String)>, InvalidLabels> {
    let labels = labels.as_object().ok_or(InvalidLabels::NotAMap)?;
    let pair = |(label, pattern): (&String, &Value)| match pattern.as_str() {
        Some(pattern) => Ok((label.clone(), pattern.into())),
        None => Err(InvalidLabels::NotAString(label.clone())),
    };
    labels.iter().map(pair).collect()
}

/// Whether `text` matches a pattern in which `*` stands for any text.
pub fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let inner = text.strip_prefix(head).and_then(|rest| rest.strip_suffix(last));
    inner
        .and_then(|inner| {
            middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1))
        })
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for (pattern, text, matches) in [
            ("*", "", true),
            ("web", "web-1", false),
            ("web-*", "web-1", true),
            ("*.k8s.io/*", "gateway.networking.k8s.io/v1", true),
            ("a*a", "a", false),
            ("a*b*c", "acb", false),
            ("a**b*c", "abbc", true),
        ] {
            assert_eq!(wildcard(pattern, text), matches, "{pattern} {text}");
        }
    }
}
