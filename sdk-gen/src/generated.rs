//! The parts of committed files that come from the definitions of the options and the config keys.

use provider_core::config::{self, Config, Key};
use provider_core::options::{DEFINITIONS, Definition, Type};

use crate::names::{pascal_case, snake_case};
use crate::schema::options::describe;

/// A comment's text is wrapped to leave room for its indent and comment markers.
const COMMENT_WIDTH: usize = 100;

/// A part of a committed file, which lies between the lines with `BEGIN GENERATED` and `END GENERATED`.
pub struct Block {
    /// From the root of the repository.
    pub path: &'static str,
    pub text: String,
}

pub fn blocks() -> [Block; 5] {
    let each = |write: fn(&Definition) -> String, gap| {
        DEFINITIONS.iter().map(write).collect::<Vec<_>>().join(gap)
    };
    let heading = "| Option | Value | Default | Meaning | Go knows it |\n|---|---|---|---|---|\n";
    [
        Block { path: "sdk-gen/helpers/kubernetesOptions.ts", text: each(typescript, "") },
        Block { path: "sdk-gen/helpers/kubernetes_options.py", text: each(python, "") },
        Block { path: "sdk-gen/helpers/KubernetesOptions.cs", text: each(csharp, "\n") },
        Block { path: "docs/options.md", text: heading.to_owned() + &each(table_row, "") },
        Block {
            path: "docs/configuration.md",
            text: format!(
                "| Key | Variable | Meaning | Go knows it |\n|---|---|---|---|\n{}",
                config_rows("", Config::KEYS)
            ),
        },
    ]
}

fn config_rows(prefix: &str, keys: &[Key]) -> String {
    let row = |key: &Key| match key.value_type {
        config::Type::Object(fields) => config_rows(&format!("{}.", key.name), fields),
        _ => {
            let variable = key.variable.map(|name| format!("`{name}`")).unwrap_or_default();
            let is_known = if key.known_to_go { "Yes" } else { "No" };
            format!("| `{prefix}{}` | {variable} | {} | {is_known} |\n", key.name, key.description)
        }
    };
    keys.iter().map(row).collect()
}

impl Block {
    /// `file` with this block up to date, or `None` if it lacks the two marker lines.
    pub fn put_into(&self, file: &str) -> Option<String> {
        let begin = file.find("BEGIN GENERATED")?;
        let start = begin + file[begin..].find('\n')? + 1;
        let end = file[..start + file[start..].find("END GENERATED")?].rfind('\n')? + 1;
        Some([&file[..start], &self.text, &file[end..]].concat())
    }
}

fn typescript(option: &Definition) -> String {
    let of = match option.value_type {
        Type::Boolean => "boolean".to_owned(),
        Type::Seconds => "number".to_owned(),
        Type::Text => "string".to_owned(),
        Type::Choice(words) => join(words, " | ", |word| format!("{word:?}")),
        Type::Expressions => "string | string[]".to_owned(),
    };
    format!(
        "    /**\n{}     */\n    {}?: {of};\n",
        comment("     * ", &describe(option)),
        option.name
    )
}

fn python(option: &Definition) -> String {
    let of = match option.value_type {
        Type::Boolean => "bool".to_owned(),
        Type::Seconds => "int".to_owned(),
        Type::Text => "str".to_owned(),
        Type::Choice(words) => {
            format!("Literal[{}]", join(words, ", ", |word| format!("{word:?}")))
        }
        Type::Expressions => "str | list[str]".to_owned(),
    };
    let text = comment("    ", &describe(option));
    format!(
        "    {}: {of} | None = None\n    \"\"\"{}\"\"\"\n",
        snake_case(option.name),
        text.trim()
    )
}

fn csharp(option: &Definition) -> String {
    let name = pascal_case(option.name);
    let (of, choices) = match option.value_type {
        Type::Boolean => ("bool".to_owned(), String::new()),
        Type::Seconds => ("int".to_owned(), String::new()),
        Type::Text => ("string".to_owned(), String::new()),
        Type::Choice(words) => {
            let choices = format!(
                "\n    public enum {name}Choice {{ {} }}\n",
                join(words, ", ", pascal_case)
            );
            (format!("{name}Choice"), choices)
        }
        Type::Expressions => ("string[]".to_owned(), String::new()),
    };
    let text = comment("    /// ", &describe(option).replace('&', "&amp;").replace('<', "&lt;"));
    format!(
        "    /// <summary>\n{text}    /// </summary>\n    public {of}? {name} {{ get; init; }}\n{choices}"
    )
}

fn table_row(option: &Definition) -> String {
    let value = match option.value_type {
        Type::Boolean => "`true`, `false`".to_owned(),
        Type::Seconds => "Whole seconds".to_owned(),
        Type::Text => "Text".to_owned(),
        Type::Choice(words) => join(words, ", ", |word| format!("`{word}`")),
        Type::Expressions => "An expression, or a list".to_owned(),
    };
    let Definition { name, default, description, known_to_go, .. } = option;
    format!(
        "| `{name}` | {value} | {default} | {description} | {} |\n",
        if *known_to_go { "Yes" } else { "No" }
    )
}

fn join(words: &[&str], separator: &str, write: impl Fn(&str) -> String) -> String {
    words.iter().map(|word| write(word)).collect::<Vec<_>>().join(separator)
}

fn comment(prefix: &str, text: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < COMMENT_WIDTH) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.to_owned()),
        }
    }
    lines.iter().map(|line| format!("{prefix}{line}\n")).collect()
}
