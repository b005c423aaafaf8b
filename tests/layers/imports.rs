//! Reads which paths each module of a crate names, leaving out its tests.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Attribute, Expr, ExprLit, ItemMod, ItemUse, Lit, UseTree};

/// A module names a path. One within the crate starts with `crate`, and `cfg(unix)` is `cfg::unix`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Import {
    pub from: Vec<String>,
    pub path: Vec<String>,
}

#[derive(Default)]
pub struct Crate {
    /// Each starts with `crate`.
    pub modules: BTreeSet<Vec<String>>,
    pub imports: BTreeSet<Import>,
}

impl Crate {
    /// `folder` has the `lib.rs`.
    pub fn read(folder: &Path) -> Self {
        let mut reader =
            Reader { found: Self::default(), folder: folder.into(), module: vec!["crate".into()] };
        reader.read_file(&folder.join("lib.rs"));
        reader.found
    }
}

struct Reader {
    found: Crate,
    folder: PathBuf,
    module: Vec<String>,
}

impl Reader {
    fn read_file(&mut self, file: &Path) {
        let text =
            fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        self.visit_file(&syn::parse_file(&text).unwrap());
    }

    fn note(&mut self, mut path: Vec<String>) {
        let ups = path.iter().take_while(|segment| *segment == "super").count();
        if ups > 0 || path[0] == "self" {
            path.splice(..ups.max(1), self.module[..self.module.len() - ups].iter().cloned());
        }
        self.found.imports.insert(Import { from: self.module.clone(), path });
    }

    fn note_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.note_tree(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.note(with(&name.ident)),
            UseTree::Rename(rename) => self.note(with(&rename.ident)),
            UseTree::Glob(_) => self.note(prefix.into()),
            UseTree::Group(group) => {
                group.items.iter().for_each(|tree| self.note_tree(prefix, tree))
            }
        }
    }
}

/// The words of a condition, as in `all(test, unix)`.
fn words(condition: impl ToString) -> Vec<String> {
    let condition = condition.to_string();
    let words = condition.split(|it: char| !it.is_alphanumeric() && it != '_');
    words.filter(|word| !word.is_empty()).map(Into::into).collect()
}

fn condition(attribute: &Attribute) -> Vec<String> {
    let is_conditional = ["cfg", "cfg_attr"].iter().any(|name| attribute.path().is_ident(name));
    let list = attribute.meta.require_list().ok().filter(|_| is_conditional);
    list.map(|list| words(&list.tokens)).unwrap_or_default()
}

/// The file that a `#[path]` attribute in `lib.rs` names.
fn given_path(attribute: &Attribute) -> Option<String> {
    let meta = attribute.meta.require_name_value().ok()?;
    match &meta.value {
        Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) if meta.path.is_ident("path") => {
            Some(path.value())
        }
        _ => None,
    }
}

fn is_for_tests(attribute: &Attribute) -> bool {
    let words = condition(attribute);
    words.iter().find(|word| *word != "all").is_some_and(|word| word == "test")
}

impl Visit<'_> for Reader {
    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.attrs.iter().any(is_for_tests) {
            return;
        }
        item.attrs.iter().for_each(|attribute| self.visit_attribute(attribute));
        self.module.push(item.ident.to_string());
        self.found.modules.insert(self.module.clone());
        let usual_path = self.module[1..].join("/");
        let path = self.folder.join(item.attrs.iter().find_map(given_path).unwrap_or(usual_path));
        match item.content {
            Some(_) => visit::visit_item_mod(self, item),
            None if path.join("mod.rs").exists() => self.read_file(&path.join("mod.rs")),
            None => self.read_file(&path.with_extension("rs")),
        }
        self.module.pop();
    }

    fn visit_attribute(&mut self, attribute: &Attribute) {
        condition(attribute).into_iter().for_each(|word| self.note(vec!["cfg".into(), word]));
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        if call.path.is_ident("cfg") {
            words(&call.tokens).into_iter().for_each(|word| self.note(vec!["cfg".into(), word]));
        }
        visit::visit_macro(self, call);
    }

    fn visit_item_use(&mut self, item: &ItemUse) {
        self.note_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.note(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }
}
