//! Reads CustomResourceDefinitions, of `apiextensions.k8s.io/v1` and `v1beta1`.

use std::collections::BTreeMap;

use provider_core::manifest::{self, Document, ManifestError, Origin};
use serde_json::{Value, json};

use crate::api::{Api, TypeName};
use crate::json_schema::Reader;
use crate::problem::{Invalid, Problem};

/// The CRDs among the documents of `source`. It is an error if there is none.
pub fn among(source: &str, documents: Vec<Document>) -> Result<Vec<Document>, ManifestError> {
    let is_crd = |object: &Value| {
        object["kind"] == "CustomResourceDefinition"
            && object["apiVersion"]
                .as_str()
                .is_some_and(|version| version.starts_with("apiextensions.k8s.io/"))
    };
    let mut crds = manifest::expand_lists(documents)?;
    crds.retain(|document| is_crd(&document.object));
    if crds.is_empty() {
        Err(Origin::new(source).error("found no CustomResourceDefinition"))
    } else {
        Ok(crds)
    }
}

/// A kind for each served version of each CRD. Of two CRDs with one name the later wins, as on a cluster.
pub fn read(crds: &[Document]) -> Result<Api, Invalid> {
    let by_name: BTreeMap<_, _> =
        crds.iter().map(|crd| (crd.object["metadata"]["name"].as_str(), crd)).collect();
    let mut reader = Reader::default();

    // Every kind gets its own name before a nested type of another can take it.
    let mut kinds = Vec::new();
    for crd in by_name.into_values() {
        let mut problems = Vec::new();
        let versions = served_versions(&crd.object, &mut problems);
        if let Some(clash) = versions.iter().find(|version| !reader.names.reserve(&version.name)) {
            let message = format!(
                "{} clashes with another kind or its Patch; use separate extensions",
                clash.name
            );
            problems.push(Problem::new("spec.names.kind", message));
        }
        kinds.push((crd, versions, problems));
    }
    for (crd, versions, problems) in kinds {
        reader.problems = problems;
        for version in versions {
            reader.structural = crd.object["apiVersion"] == "apiextensions.k8s.io/v1"
                && crd.object["spec"]["preserveUnknownFields"] != true;
            if version.schema.is_null() && reader.structural {
                reader.problems.push(Problem::new(version.schema_path, "is required"));
            } else {
                let open = json!({});
                let schema = if version.schema.is_null() { &open } else { version.schema };
                reader.add_kind(&version.name, schema, &version.schema_path);
            }
        }
        if !reader.problems.is_empty() {
            reader.problems.dedup();
            let name = crd.object["metadata"]["name"].as_str().unwrap_or("");
            let subject = format!("CustomResourceDefinition {name:?} in {}", crd.origin);
            return Err(Invalid { subject, problems: reader.problems });
        }
    }
    reader.api.prune();
    Ok(reader.api)
}

struct Version<'a> {
    name: TypeName,
    schema: &'a Value,
    schema_path: String,
}

fn served_versions<'a>(crd: &'a Value, problems: &mut Vec<Problem>) -> Vec<Version<'a>> {
    let spec = &crd["spec"];
    let is_domain = |text: &str| text.contains('.') && text.split('.').all(is_label);
    let is_version = |text: &str| is_label(text) && starts_with_letter(text);
    let is_kind =
        |text: &str| starts_with_letter(text) && text.chars().all(|c| c.is_ascii_alphanumeric());
    let mut text = |value: &'a Value, path: &str, valid: &dyn Fn(&str) -> bool, wanted: &str| {
        let found = value.as_str().filter(|text| valid(text));
        if found.is_none() {
            let given =
                if value.is_null() { "is missing".to_owned() } else { format!("is {value}") };
            problems.push(Problem::new(path, format!("{given}, and must be {wanted}")));
        }
        found
    };

    let group = text(
        &spec["group"],
        "spec.group",
        &is_domain,
        "a domain name in lower case, such as example.com",
    );
    let kind = text(
        &spec["names"]["kind"],
        "spec.names.kind",
        &is_kind,
        "letters and digits, such as Widget",
    );
    let plural = text(
        &spec["names"]["plural"],
        "spec.names.plural",
        &is_label,
        "a lower-case name, such as widgets",
    );
    if let (Some(plural), Some(group)) = (plural, group) {
        let name = format!("{plural}.{group}");
        text(&crd["metadata"]["name"], "metadata.name", &|text| text == name, &format!("{name:?}"));
    }

    // In v1beta1 a single version and a schema for all versions may be given outside `spec.versions`.
    let shared =
        (&spec["validation"]["openAPIV3Schema"], "spec.validation.openAPIV3Schema".to_owned());
    let mut served = Vec::new();
    let wanted = "a lower-case name, such as v1";
    match spec["versions"].as_array().filter(|versions| !versions.is_empty()) {
        Some(versions) => {
            for (index, version) in versions.iter().enumerate() {
                let path = format!("spec.versions[{index}]");
                let name = text(&version["name"], &format!("{path}.name"), &is_version, wanted);
                let own = (
                    &version["schema"]["openAPIV3Schema"],
                    format!("{path}.schema.openAPIV3Schema"),
                );
                let schema =
                    if own.0.is_null() && !shared.0.is_null() { shared.clone() } else { own };
                served
                    .extend(name.filter(|_| version["served"] == true).map(|name| (name, schema)));
            }
            problems.extend(version_list_problems(versions));
        }
        None if spec["version"].is_null() => {
            problems.push(Problem::new("spec.versions", "must list a version"))
        }
        None => served.extend(
            text(&spec["version"], "spec.version", &is_version, wanted).map(|name| (name, shared)),
        ),
    }
    let (Some(group), Some(kind), true) = (group, kind, problems.is_empty()) else {
        return Vec::new();
    };
    let versions = served.into_iter().map(|(version, (schema, schema_path))| Version {
        name: TypeName::of_kind(group, version, kind),
        schema,
        schema_path,
    });
    versions.collect()
}

fn version_list_problems(versions: &[Value]) -> Vec<Problem> {
    let mut problems = Vec::new();
    for (index, version) in versions.iter().enumerate() {
        if versions[..index].iter().any(|earlier| earlier["name"] == version["name"]) {
            problems.push(Problem::new(
                format!("spec.versions[{index}].name"),
                "repeats an earlier version",
            ));
        }
        if !matches!(version["served"], Value::Bool(_) | Value::Null) {
            problems.push(Problem::new(
                format!("spec.versions[{index}].served"),
                "must be true or false",
            ));
        }
    }
    if versions.iter().filter(|version| version["storage"] == true).count() != 1 {
        problems.push(Problem::new(
            "spec.versions",
            "must have exactly one version with `storage: true`",
        ));
    }
    problems
}

fn is_label(text: &str) -> bool {
    !text.is_empty()
        && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

fn starts_with_letter(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests;
