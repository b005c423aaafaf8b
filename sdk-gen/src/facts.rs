//! The built-in Kubernetes API, as the committed file `api/kubernetes.txt` records it.
//!
//! The file holds names, shapes and required fields, and none of Kubernetes' descriptions. Under each `[module]`
//! there is one type a line: `kind` or `type`, its name, and then its fields as `name=shape`, with `!` after
//! the name of a required one. `[]T` is a list, `{}T` a map and `A|B` a choice.

use crate::api::{Api, Field, ObjectType, Shape, TypeName};

const BUILT_IN: &str = include_str!("../api/kubernetes.txt");

/// Fields that the file marks as required, but the official SDKs, which follow later releases, don't.
const NO_LONGER_REQUIRED: [(&str, &str, &str); 4] = [
    ("apps/v1", "ControllerRevision", "revision"),
    ("batch/v1", "PodFailurePolicyOnPodConditionsPattern", "status"),
    ("discovery.k8s.io/v1", "EndpointSlice", "endpoints"),
    ("rbac.authorization.k8s.io/v1", "RoleRef", "apiGroup"),
];

/// Kinds that have a status in the official SDKs, and none in the file. Programs may read it, untyped.
const STATUS_IN_OTHER_RELEASES: [(&str, &str); 3] = [
    ("networking.k8s.io/v1", "NetworkPolicy"),
    ("resource.k8s.io/v1alpha3", "DeviceTaintRule"),
    ("storage.k8s.io/v1", "CSINode"),
];

/// The built-in kinds. The file is parsed on each call, since most runs of the plugin never need it.
pub fn built_in() -> Api {
    let mut api = read(BUILT_IN);
    for (module, name, key) in NO_LONGER_REQUIRED {
        let object = api.types.get_mut(&TypeName::new(module, name));
        if let Some(field) = object.and_then(|object| object.fields.get_mut(key)) {
            field.required = false;
        }
    }
    for (module, name) in STATUS_IN_OTHER_RELEASES {
        if let Some(kind) = api.types.get_mut(&TypeName::new(module, name)) {
            kind.fields.entry("status".to_owned()).or_insert(Field::optional(Shape::Any));
        }
    }
    api
}

/// The text of the facts file for `api`. `sources` names the servers that it was read from.
pub fn write(api: &Api, sources: &[String]) -> String {
    let mut lines = vec![
        format!(
            "# Names and shapes from the OpenAPI documents of Kubernetes {}.",
            sources.join(" and ")
        ),
        "# Generated: docs/releasing.md has the command, and sdk-gen/src/facts.rs the format."
            .to_owned(),
    ];
    let mut module = "";
    for (name, object) in &api.types {
        if name.module != module {
            module = &name.module;
            lines.push(format!("\n[{module}]"));
        }
        let fields = object.fields.iter().map(|(key, field)| {
            format!(
                " {key}{}={}",
                if field.required { "!" } else { "" },
                write_shape(&field.shape, module)
            )
        });
        let role = if object.is_kind { "kind" } else { "type" };
        lines.push(format!("{role} {}{}", name.name, fields.collect::<String>()));
    }
    lines.join("\n") + "\n"
}

fn write_shape(shape: &Shape, module: &str) -> String {
    match shape {
        Shape::List(element) => format!("[]{}", write_shape(element, module)),
        Shape::Map(element) => format!("{{}}{}", write_shape(element, module)),
        Shape::OneOf(choices) => {
            choices.iter().map(|choice| write_shape(choice, module)).collect::<Vec<_>>().join("|")
        }
        Shape::Object(name) if name.module == module => name.name.clone(),
        Shape::Object(name) => name.to_string(),
        other => other.scalar_name().unwrap_or("any").to_owned(),
    }
}

fn read(text: &str) -> Api {
    let mut api = Api::default();
    let mut module = "";
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let mut words = line.split_whitespace();
        match (words.next(), words.next()) {
            (Some(heading), None) => module = heading.trim_matches(['[', ']']),
            (Some(role), Some(name)) => {
                let fields = words.filter_map(|word| read_field(word, module)).collect();
                let object = ObjectType { is_kind: role == "kind", description: None, fields };
                api.types.insert(TypeName::new(module, name), object);
            }
            (None, _) => {}
        }
    }
    api
}

fn read_field(word: &str, module: &str) -> Option<(String, Field)> {
    let (key, shape) = word.split_once('=')?;
    let field =
        Field { required: key.ends_with('!'), ..Field::optional(read_shape(shape, module)) };
    Some((key.trim_end_matches('!').to_owned(), field))
}

fn read_shape(text: &str, module: &str) -> Shape {
    if let Some(element) = text.strip_prefix("[]") {
        read_shape(element, module).list()
    } else if let Some(element) = text.strip_prefix("{}") {
        read_shape(element, module).map()
    } else if text.contains('|') {
        Shape::OneOf(text.split('|').map(|choice| read_shape(choice, module)).collect())
    } else if text == "any" {
        Shape::Any
    } else {
        let (module, name) = text.split_once(':').unwrap_or((module, text));
        Shape::scalar(text).unwrap_or_else(|| Shape::Object(TypeName::new(module, name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_the_committed_facts_loses_nothing() {
        let body = |text: &str| text.lines().skip(1).collect::<Vec<_>>().join("\n");
        assert_eq!(body(&write(&read(BUILT_IN), &[])), body(BUILT_IN));
    }

    #[test]
    fn every_type_that_the_facts_refer_to_is_among_them() {
        let api = built_in();
        let used = api.used_by(api.types.keys());
        assert!(used.contains(&TypeName::new("meta/v1", "ObjectMeta")));
        assert_eq!(used.into_iter().find(|name| !api.types.contains_key(name)), None);
    }
}
