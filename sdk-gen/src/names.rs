//! Names that every SDK language can use.

use std::collections::BTreeSet;

use crate::api::TypeName;

/// C# gets a file for each type, named after it, and file systems stop at 255 bytes.
const MAX_TYPE_NAME_BYTES: usize = 200;

/// Allocates type names that stay distinct from each other's patch variants, whatever their case.
#[derive(Default)]
pub struct TypeNames {
    taken: BTreeSet<String>,
}

impl TypeNames {
    /// Takes exactly this name, and returns whether it was free.
    pub fn reserve(&mut self, name: &TypeName) -> bool {
        let plain = name.to_string().to_lowercase();
        let variants = [format!("{plain}patch"), plain];
        let free = !variants.iter().any(|variant| self.taken.contains(variant));
        if free {
            self.taken.extend(variants);
        }
        free
    }

    /// Takes the name that is wanted, shortened and numbered if need be.
    pub fn take(&mut self, wanted: &TypeName) -> TypeName {
        let stem = &wanted.name[..wanted.name.floor_char_boundary(MAX_TYPE_NAME_BYTES)];
        let mut name = wanted.sibling(stem);
        let mut number = 1;
        while !self.reserve(&name) {
            number += 1;
            name = wanted.sibling(format!("{stem}{number}"));
        }
        name
    }
}

/// `max-surge` and `maxSurge` both become `MaxSurge`.
pub fn pascal_case(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect()
}

/// `clusterIPs` becomes `cluster_ips`, and `CSIDriver` `csi_driver`.
pub fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        if index > 0 && letter.is_uppercase() {
            let rest = &letters[index + 1..];
            let ends_acronym =
                rest.first().is_some_and(|next| next.is_lowercase()) && rest != ['s'];
            if !letters[index - 1].is_uppercase() || ends_acronym {
                snake.push('_');
            }
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// Why Pulumi's generators can't make a class with these fields, if they can't.
pub fn why_no_class<'a>(fields: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let mut seen = std::collections::BTreeMap::new();
    fields.into_iter().find_map(|field| {
        // Pulumi's own test for names that some language would spell alike.
        let letters =
            field.chars().filter(char::is_ascii_alphanumeric).skip_while(char::is_ascii_digit);
        let reduced = letters.collect::<String>().to_ascii_lowercase();
        let plain = field.chars().all(|c| c.is_ascii_alphanumeric() || "-_./$@:".contains(c));
        if !plain || reduced.is_empty() || field == "pulumi" || field.starts_with("__") {
            return Some(format!("`{field}` can't be the name of a property"));
        }
        seen.insert(reduced, field)
            .map(|other| format!("`{other}` and `{field}` would get the same name"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_never_takes_the_name_of_another_or_of_its_patch_variant() {
        let mut names = TypeNames::default();
        let taken = ["FooSpec", "FooSpecPatch", "FooSpec", "Foospec", "BarPatch", "Bar"]
            .map(|wanted| names.take(&TypeName::new("a.io/v1", wanted)).name);
        assert_eq!(taken, ["FooSpec", "FooSpecPatch2", "FooSpec2", "Foospec3", "BarPatch", "Bar2"]);
    }

    #[test]
    fn fields_that_no_class_can_hold_are_found() {
        let check = |fields: &[&str]| {
            why_no_class(&fields.iter().map(|field| field.to_string()).collect::<Vec<_>>())
        };
        assert_eq!(check(&["max-surge", "class", "$ref", "2fa", "a.b/c"]), None);
        assert_eq!(
            check(&["foo-bar", "fooBar"]).unwrap(),
            "`foo-bar` and `fooBar` would get the same name"
        );
        for field in ["pulumi", "404", "two words", "größe", "a\"b", "", "__class__"] {
            assert!(check(&["fine", field]).is_some(), "{field}");
        }
    }
}
