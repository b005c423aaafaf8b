//! A project's `Pulumi.yaml`: which plugin it names for Kubernetes, and the entry that pins ours.

mod layout;
#[cfg(test)]
mod tests;

use k8s::object::Json;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::layout::Layout;
use crate::manifest::{self, ManifestError};

/// The folder of the launchers, beside the project file.
pub const LAUNCHER_FOLDER: &str = "kubernetes-plugin";

const PACKAGE: &str = "kubernetes";
const KEYS: [&str; 2] = ["plugins", "providers"];

#[derive(Debug, thiserror::Error)]
pub enum ProjectError {
    #[error(transparent)]
    Invalid(#[from] ManifestError),
    #[error("{0} is not in UTF-8. Save it as UTF-8, and try again")]
    Encoding(String),
    #[error(
        "{0} has lines that end in a lone carriage return. Save it with LF or CRLF, and try again"
    )]
    LineEndings(String),
    #[error("{0} is not a Pulumi project: it must be a map, with the keys `name` and `runtime`")]
    NotAMap(String),
    #[error(
        "{file} has an entry for kubernetes under plugins.providers already, with the path \
         {path:?}. Take that entry out, and try again"
    )]
    OtherEntry { file: String, path: String },
    #[error(
        "{0} can't be edited without changing something else in it. Write `plugins` as a plain map \
         and its `providers` as a plain list, with no null, anchor, alias or merge key, and try again"
    )]
    NotEditable(String),
}

/// The outermost part of `plugins: {providers: [entry]}` that a project lacked before it was pinned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Added {
    #[default]
    Plugins,
    Providers,
    Entry,
}

/// Where the project sends the engine for the Kubernetes plugin.
#[derive(Debug, PartialEq, Eq)]
pub enum PluginSource {
    /// To `PATH`, and then to the plugin cache.
    Installed,
    Pinned,
    /// To a folder of the user's own, for one version or for all.
    Other(String),
}

/// The `version` option of each of our resources and invokes in a Pulumi YAML program.
pub fn versions_in_program(program: &Json) -> Vec<&str> {
    let token = program["type"].as_str().or(program["function"].as_str()).unwrap_or_default();
    let is_ours = token.starts_with("kubernetes:") || token == "pulumi:providers:kubernetes";
    let own = program["options"]["version"].as_str().filter(|_| is_ours);
    let fields = program.as_object().into_iter().flat_map(|map| map.values());
    let inner = fields.chain(program.as_array().into_iter().flatten());
    own.into_iter().chain(inner.flat_map(versions_in_program)).collect()
}

/// A project file, in YAML or JSON.
pub struct ProjectFile {
    name: String,
    /// `None` for a file in UTF-16, which can be read but not edited.
    text: Option<String>,
    /// The engine reads only the first.
    documents: Vec<Json>,
}

impl ProjectFile {
    /// `name` names the file in errors.
    pub fn read(name: &str, bytes: &[u8]) -> Result<Self, ProjectError> {
        let text = str::from_utf8(bytes).ok().map(Into::into);
        let documents = manifest::read_values(name, bytes)?;
        match documents.first() {
            Some(Json::Object(_)) => Ok(Self { name: name.into(), text, documents }),
            _ => Err(ProjectError::NotAMap(name.into())),
        }
    }

    /// The engine takes the first entry that fits, and those of `plugins` before those of `packages`.
    pub fn plugin_source(&self) -> PluginSource {
        let local_package = || self.package_source().filter(|it| it.starts_with(['.', '/']));
        match self.entries().next() {
            Some((_, entry)) if is_ours(entry) => PluginSource::Pinned,
            Some((_, entry)) => PluginSource::Other(path_of(entry).into()),
            None => local_package()
                .map_or(PluginSource::Installed, |path| PluginSource::Other(path.into())),
        }
    }

    /// What stands where a version of the plugin may: in `packages`, and in a Pulumi YAML program.
    pub fn versions(&self) -> impl Iterator<Item = &str> {
        let project = &self.documents[0];
        let packages = project["packages"].as_object().into_iter().flat_map(|map| map.values());
        let declared = [&project["packages"][PACKAGE]["version"]]
            .into_iter()
            .chain(packages.filter(|it| it["source"] == PACKAGE).map(|it| &it["version"]));
        (versions_in_program(project).into_iter())
            .chain(declared.filter_map(Json::as_str))
            .chain(self.package_source().and_then(|source| source.rsplit('@').next()))
    }

    /// The program's folder, or a file in that, from the project's folder.
    pub fn main(&self) -> Option<&str> {
        self.documents[0]["main"].as_str()
    }

    pub fn is_yaml_program(&self) -> bool {
        let runtime = &self.documents[0]["runtime"];
        runtime == "yaml" || runtime["name"] == "yaml"
    }

    /// Whether a command prints the Pulumi YAML program, so that no file has it.
    pub fn has_compiler(&self) -> bool {
        self.documents[0]["runtime"]["options"]["compiler"]
            .as_str()
            .is_some_and(|it| !it.is_empty())
    }

    /// The text with our entry and no other change, or `None` if it has the entry.
    pub fn pinned(&self) -> Result<Option<(String, Added)>, ProjectError> {
        if self.plugin_source() == PluginSource::Pinned {
            return Ok(None);
        }
        if let Some((_, entry)) = self.entries().find(|(_, entry)| !is_ours(entry)) {
            let (file, path) = (self.name.clone(), path_of(entry).into());
            return Err(ProjectError::OtherEntry { file, path });
        }
        let added = match self.documents[0].get("plugins").map(|it| it.get("providers")) {
            None => Added::Plugins,
            Some(None) => Added::Providers,
            Some(Some(_)) => Added::Entry,
        };
        let entry = json!({"name": PACKAGE, "path": LAUNCHER_FOLDER});
        let mut expected = self.documents.clone();
        let plugins = &mut expected[0]["plugins"];
        if !(plugins.is_null() || plugins.is_object()) {
            return Err(self.not_editable());
        }
        match &mut plugins["providers"] {
            Json::Array(entries) => entries.insert(0, entry),
            providers @ Json::Null => *providers = json!([entry]),
            _ => return Err(self.not_editable()),
        }
        let (present, missing) = KEYS.split_at(added as usize);
        let fields = [("name", PACKAGE), ("path", LAUNCHER_FOLDER)];
        (self.layout()?.insertions(present, missing, &fields).into_iter())
            .find(|text| self.values_of(text).is_some_and(|values| values == expected))
            .map(|text| Some((text, added)))
            .ok_or_else(|| self.not_editable())
    }

    /// The text without our entry, and without the keys that were added for it and hold nothing else.
    /// `None` if it has no such entry.
    pub fn unpinned(&self, added: Added) -> Result<Option<String>, ProjectError> {
        let Some((index, _)) = self.entries().find(|(_, entry)| is_ours(entry)) else {
            return Ok(None);
        };
        let plugins = &self.documents[0]["plugins"];
        let removed = match (self.providers().len(), plugins.as_object().map(|map| map.len())) {
            (1, Some(1)) => added,
            (1, _) if added != Added::Entry => Added::Providers,
            _ => Added::Entry,
        };
        let (parents, inner) = KEYS.split_at(removed as usize);
        let text = self.layout()?.removal(parents, inner.first().copied(), index);
        let mut expected = self.documents.clone();
        if let Some(entries) = expected[0]["plugins"]["providers"].as_array_mut() {
            entries.remove(index);
        }
        let expected = without_empty_plugins(expected);
        text.filter(|text| self.values_of(text).map(without_empty_plugins) == Some(expected))
            .map(Some)
            .ok_or_else(|| self.not_editable())
    }

    fn layout(&self) -> Result<Layout<'_>, ProjectError> {
        let text = self.text.as_ref().ok_or_else(|| ProjectError::Encoding(self.name.clone()))?;
        if text.replace("\r\n", "").contains('\r') {
            return Err(ProjectError::LineEndings(self.name.clone()));
        }
        Layout::of(text).ok_or_else(|| self.not_editable())
    }

    fn providers(&self) -> &[Json] {
        self.documents[0]["plugins"]["providers"].as_array().map_or(&[], Vec::as_slice)
    }

    /// The entries for Kubernetes, each with its place among the providers.
    fn entries(&self) -> impl Iterator<Item = (usize, &Json)> {
        self.providers().iter().enumerate().filter(|(_, entry)| entry["name"] == PACKAGE)
    }

    fn package_source(&self) -> Option<&str> {
        let package = &self.documents[0]["packages"][PACKAGE];
        package.as_str().or(package["source"].as_str())
    }

    fn values_of(&self, text: &str) -> Option<Vec<Json>> {
        manifest::read_values(&self.name, text.as_bytes()).ok()
    }

    fn not_editable(&self) -> ProjectError {
        ProjectError::NotEditable(self.name.clone())
    }
}

/// An entry with a version would leave every other version to the Go plugin.
fn is_ours(entry: &Json) -> bool {
    path_of(entry).trim_start_matches("./").trim_end_matches('/') == LAUNCHER_FOLDER
        && entry["version"].is_null()
}

fn path_of(entry: &Json) -> &str {
    entry["path"].as_str().unwrap_or_default()
}

/// To the engine, an empty `plugins` or `providers` is the same as none.
fn without_empty_plugins(mut documents: Vec<Json>) -> Vec<Json> {
    let remove_if_empty = |map: Option<&mut Json>, key: &str| {
        if let Some(Json::Object(map)) = map {
            map.retain(|name, value| {
                name != key || ![json!(null), json!([]), json!({})].contains(value)
            });
        }
    };
    remove_if_empty(documents.first_mut().and_then(|it| it.get_mut("plugins")), "providers");
    remove_if_empty(documents.first_mut(), "plugins");
    documents
}
