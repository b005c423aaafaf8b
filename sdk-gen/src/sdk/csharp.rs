//! Works around what Pulumi's C# generator lacks: escaping of field names, config values that are objects, and
//! a base class for resources.

use std::collections::BTreeSet;

use serde_json::Value;

use super::files::Files;

/// The generator uses a field's name as that of a parameter and a private variable, even `max-surge` or `2fa`.
/// So the schema gets a placeholder for each such name, and the generated code gets the real one back
/// wherever it names the property to the engine.
#[derive(Default)]
pub struct Placeholders(BTreeSet<String>);

impl Placeholders {
    pub fn substitute_in(schema: &mut Value) -> Self {
        let mut all = Self::default();
        for section in ["resources", "types"] {
            for member in
                schema[section].as_object_mut().into_iter().flat_map(|members| members.values_mut())
            {
                for (key, value) in member.as_object_mut().into_iter().flatten() {
                    match (key.as_str(), value) {
                        ("properties" | "inputProperties", Value::Object(properties)) => {
                            let named = std::mem::take(properties).into_iter();
                            *properties = named
                                .map(|(name, property)| (all.replace(&name), property))
                                .collect();
                        }
                        ("required" | "requiredInputs", Value::Array(names)) => {
                            names.iter_mut().for_each(|name| {
                                *name = all.replace(name.as_str().unwrap_or("")).into()
                            });
                        }
                        _ => {}
                    }
                }
            }
        }
        all
    }

    fn replace(&mut self, name: &str) -> String {
        let is_identifier = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !name.starts_with(|c: char| c.is_ascii_digit());
        if is_identifier {
            return name.to_owned();
        }
        self.0.insert(name.to_owned());
        placeholder(name)
    }

    pub fn restore_in(&self, files: &mut Files) {
        for (_, content) in files.iter_mut().filter(|(path, _)| path.ends_with(".cs")) {
            let source = String::from_utf8_lossy(content);
            let lines = source.lines().map(|line| self.restore(line) + "\n");
            *content = lines.collect::<String>().into_bytes();
        }
    }

    fn restore(&self, line: &str) -> String {
        let found = line
            .contains(PREFIX)
            .then(|| self.0.iter().find(|name| line.contains(&placeholder(name))));
        let Some(name) = found.flatten() else { return line.to_owned() };
        let (placeholder, code) = (placeholder(name), line.trim_start());
        if code.trim_end_matches([',', ')']).ends_with(&format!(" {placeholder}")) {
            let indent = &line[..line.len() - code.len()];
            return format!("{indent}[OutputConstructorParameter({name:?})] {code}");
        }
        line.replace(&format!("{placeholder:?}"), &format!("{name:?}"))
    }
}

const PREFIX: &str = "wire__";

/// Each name gets a different placeholder, and none contains another.
fn placeholder(name: &str) -> String {
    let spell = |c: char| {
        if c.is_ascii_alphanumeric() { c.to_string() } else { format!("_{:x}", u32::from(c)) }
    };
    format!("{PREFIX}{}__", name.chars().map(spell).collect::<String>())
}

/// For a config value that is an object or a list of objects, the generator writes a `Config.cs` that does not
/// compile. That class only reads the stack's config, and the `Provider` class still takes these values.
pub fn remove_structured_config(schema: &mut Value) {
    if let Some(Value::Object(variables)) = schema.pointer_mut("/config/variables") {
        variables.retain(|_, variable| {
            variable["$ref"].is_null() && variable["items"]["$ref"].is_null()
        });
    }
}

/// For Kubernetes, the generator derives each resource from a class that it expects the package to bring.
pub fn add_base_class(files: &mut Files, schema: &Value) {
    let root = schema["language"]["csharp"]["rootNamespace"].as_str().unwrap_or("Pulumi");
    let class = include_str!("../../overlays/KubernetesResource.cs").replace("PulumiRs", root);
    files.insert("KubernetesResource.cs".to_owned(), class.into_bytes());
}
