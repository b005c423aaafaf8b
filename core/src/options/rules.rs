//! `awaitRules`: options for every object that matches a pattern.

use super::Layer;
use crate::findings::Findings;
use crate::suggest::did_you_mean;
use crate::value::Value;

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

impl Rules {
    pub fn parse(rules: &Value, findings: &mut Findings) -> Self {
        if rules.as_array().is_none() && !rules.is_null() && !rules.is_unknown() {
            findings.fail(
                "awaitRules",
                "must be a list such as [{match: {kind: Job}, timeoutSeconds: 900}]",
            );
        }
        let rules = rules
            .as_array()
            .unwrap_or_default()
            .iter()
            .enumerate()
            .filter(|(_, rule)| !rule.contains_unknown());
        Self(
            rules
                .map(|(index, rule)| Rule::parse(rule, &format!("awaitRules[{index}]"), findings))
                .collect(),
        )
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
        if pattern.as_object().is_none() && !pattern.is_null() {
            findings.fail(format!("{property}.match"), "must be an object such as {kind: Job}");
        }
        for (key, value) in
            pattern.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            if let Err(reason) = rule.require(key, value) {
                findings.fail(format!("{property}.match.{key}"), reason);
            }
        }
        rule
    }

    fn require(&mut self, key: &str, value: &Value) -> Result<(), String> {
        if key == "labels" {
            for (label, pattern) in value.as_object().ok_or("must map label names to patterns")? {
                let pattern = pattern
                    .as_str()
                    .ok_or_else(|| format!("the label {label:?} must be a quoted string"))?;
                self.labels.push((label.clone(), pattern.into()));
            }
            return Ok(());
        }
        let Some((_, field)) = FIELDS.iter().find(|(name, _)| *name == key) else {
            let keys = FIELDS.iter().map(|(name, _)| *name).chain(["labels"]);
            return Err(format!("a rule cannot match on {key:?}.{}", did_you_mean(key, keys)));
        };
        self.fields.push((
            field,
            value.as_str().ok_or("must be a string, in which * stands for any text")?.into(),
        ));
        Ok(())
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
