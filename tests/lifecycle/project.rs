//! Writes a [`Program`] into a stack's folder, as Pulumi YAML with two local charts and a file of manifests.

use serde_json::{Map, Value, json};
use testbed::Stack;

use crate::manifests::{self, Site, Spelling};
use crate::migrations;
use crate::program::{Home, Item, Mistake, NamespaceSource, Program, Resource};

const URN_PREFIX: &str = "urn:pulumi:test::app::";
pub const NAMESPACE_URN: &str = "urn:pulumi:test::app::kubernetes:core/v1:Namespace::namespace";
/// The name of the Release on the cluster, which stays when its resource is renamed.
pub const RELEASE_NAME: &str = "shop";

pub fn token(resource: Resource) -> String {
    match resource {
        Resource::Object(item) if item.api_version() == "v1" => {
            format!("kubernetes:core/v1:{}", item.kind())
        }
        Resource::Object(item) => format!("kubernetes:{}:{}", item.api_version(), item.kind()),
        Resource::Group(Home::File) => "kubernetes:yaml/v2:ConfigFile".to_owned(),
        Resource::Group(Home::Chart) => "kubernetes:helm.sh/v4:Chart".to_owned(),
        Resource::Group(Home::Release) => "kubernetes:helm.sh/v3:Release".to_owned(),
        Resource::Group(Home::Object) => unreachable!("an object is not a group"),
    }
}

pub fn urn(program: &Program, resource: Resource) -> String {
    format!("{URN_PREFIX}{}::{}", token(resource), program.resource_name(resource))
}

/// The URN under which the engine writes the item: of its own resource, a component's child or the Release.
pub fn urn_of_item(site: &Site, program: &Program, item: Item) -> String {
    let resource = program.resource_of(item);
    match program.item(item).home {
        Home::Object | Home::Release => urn(program, resource),
        Home::File | Home::Chart => format!(
            "{URN_PREFIX}{}${}::{}:{}",
            token(resource),
            token(Resource::Object(item)),
            program.resource_name(resource),
            site.object_id(program, item),
        ),
    }
}

pub fn import_id(site: &Site, program: &Program, resource: Resource) -> String {
    match resource {
        Resource::Object(item) => site.object_id(program, item),
        Resource::Group(_) => format!("{}/{RELEASE_NAME}", site.namespace),
    }
}

/// Whether the group is given a secret among its values.
pub struct Project<'a> {
    pub site: &'a Site,
    pub program: &'a Program,
}

impl Project<'_> {
    pub fn write(&self, stack: &Stack) {
        // The YAML host quotes the program in its errors, so the secrets are in files.
        let plain = Spelling::plain(self.site, self.program);
        stack.write("secrets/password", &plain.password).write("secrets/token", &plain.token);
        stack.program(&self.pulumi_yaml().to_string());
        for (path, content) in self.files() {
            stack.write(path, content);
        }
        let upsert = self.program.handover.upsert_existing_objects;
        stack.env("PULUMI_K8S_UPSERT_EXISTING_OBJECTS", upsert.to_string());
    }

    /// The program and the manifests of its groups, for the report of a failure.
    pub fn describe(&self) -> String {
        let mut text = String::new();
        for (name, resource) in self.resources() {
            text += &format!("{name}: {resource}\n");
        }
        for (path, content) in self.files() {
            if !path.ends_with("Chart.yaml") && !content.is_empty() {
                text += &format!("# {path}\n{content}");
            }
        }
        text
    }

    fn pulumi_yaml(&self) -> Value {
        let secret = |name| json!({"fn::secret": {"fn::readFile": format!("./secrets/{name}")}});
        json!({
            "variables": {"password": secret("password"), "token": secret("token")},
            "resources": self.resources(),
        })
    }

    fn resources(&self) -> Map<String, Value> {
        let mut resources = Map::new();
        resources.insert("gate".into(), self.gate());
        if let Some(namespace) = self.namespace() {
            resources.insert("namespace".into(), namespace);
        }
        let objects = Item::ALL.map(Resource::Object);
        let groups = Home::GROUPS.map(Resource::Group);
        for resource in objects.into_iter().chain(groups) {
            if self.program.has(resource) {
                let declared = json!({
                    "type": token(resource),
                    "properties": self.properties(resource),
                    "options": self.options(resource),
                });
                resources.insert(self.program.resource_name(resource), declared);
            }
        }
        if let Some(migration) = self.program.migration {
            let declared = json!({
                "type": "kubernetes:batch/v1:Job",
                "properties": migrations::job(self.site, self.program, migration),
                "options": {"dependsOn": self.dependencies_of_migration()},
            });
            resources.insert(migrations::RESOURCE_NAME.into(), declared);
        }
        if self.program.patches.are_declared {
            resources.insert("sharedPatch".into(), self.patch_of_shared());
        }
        if self.program.patches_web() {
            resources.insert("webPatch".into(), self.patch_of_web());
        }
        resources
    }

    fn gate(&self) -> Value {
        let is_invalid = self.program.mistake == Some(Mistake::InvalidLabel);
        let labels = json!({"state": if is_invalid { "not a valid label" } else { "open" }});
        let metadata =
            json!({"name": "gate", "namespace": self.site.outside_namespace, "labels": labels});
        json!({"type": "kubernetes:core/v1:ConfigMap", "properties": {"metadata": metadata}})
    }

    fn namespace(&self) -> Option<Value> {
        let name = &self.site.namespace;
        let mut options = match self.program.namespace {
            NamespaceSource::Outside => return None,
            NamespaceSource::Created => json!({"deleteBeforeReplace": true}),
            NamespaceSource::Imported => json!({"import": name, "retainOnDelete": true}),
        };
        options["dependsOn"] = json!(["${gate}"]);
        Some(json!({
            "type": "kubernetes:core/v1:Namespace",
            "properties": {"metadata": {"name": name}},
            "options": options,
        }))
    }

    fn namespace_expression(&self) -> String {
        if self.program.namespace == NamespaceSource::Created {
            "${namespace.metadata.name}".to_owned()
        } else {
            self.site.namespace.clone()
        }
    }

    fn name_expression(&self, item: Item) -> String {
        format!("${{{}.metadata.name}}", self.program.resource_name(Resource::Object(item)))
    }

    fn properties(&self, resource: Resource) -> Value {
        let home = match resource {
            Resource::Object(item) => return self.properties_of_object(item),
            Resource::Group(Home::File) => return json!({"file": "./file.yaml"}),
            Resource::Group(home) => home,
        };
        let mut properties = json!({
            "name": RELEASE_NAME,
            "chart": format!("./{}", home.name()),
            "namespace": self.namespace_expression(),
        });
        if home != Home::Release || self.program.release_has_values {
            properties["values"] = json!({"fullName": home.name()});
        }
        for name in Project::secret_names(self.program, home) {
            properties["values"][name] = format!("${{{name}}}").into();
        }
        if home == Home::Release {
            let program = self.program;
            properties["description"] = format!("take {}", program.release_description).into();
            properties["atomic"] = program.release_is_atomic.into();
            if program.handover.take_ownership {
                properties["takeOwnership"] = true.into();
            }
            if let Some(guard) = program.release_guard {
                properties["pulumiOptions"] = json!({"guardData": guard});
            }
        }
        properties
    }

    fn secret_names(program: &Program, home: Home) -> impl Iterator<Item = &'static str> {
        let password = program.declares_in(Item::Login, home).then_some("password");
        let has_token = program.declares_in(Item::Web, home) && program.token.is_some();
        password.into_iter().chain(has_token.then_some("token"))
    }

    fn properties_of_object(&self, item: Item) -> Value {
        let mut spelling = Spelling::plain(self.site, self.program);
        spelling.namespace = self.namespace_expression();
        spelling.password = "${password}".to_owned();
        spelling.token = "${token}".to_owned();
        if self.program.web_takes_output_of(Item::Settings) {
            spelling.settings_name = self.name_expression(Item::Settings);
        }
        if self.program.web_takes_output_of(Item::Login) {
            spelling.login_name = self.name_expression(Item::Login);
        }
        manifests::manifest(self.site, self.program, item, Home::Object, &spelling)
    }

    fn options(&self, resource: Resource) -> Value {
        let program = self.program;
        let mut options = json!({});
        let dependencies = self.dependencies(resource);
        if !dependencies.is_empty() {
            options["dependsOn"] = dependencies.into();
        }
        if let Some((aliased, urn)) = &program.handover.alias
            && *aliased == resource
        {
            options["aliases"] = json!([urn]);
        }
        if program.handover.import == Some(resource) {
            options["import"] = import_id(self.site, program, resource).into();
        }
        if let Resource::Object(item) = resource {
            options["protect"] = program.item(item).protect.into();
            if program.item(item).delete_before_replace {
                options["deleteBeforeReplace"] = true.into();
            }
        }
        if resource == Resource::Object(Item::Vault) && program.vault_ignores_data {
            options["ignoreChanges"] = json!(["data"]);
        }
        if resource == Resource::Group(Home::Release) && program.release_description > 0 {
            options["replaceOnChanges"] = json!(["description"]);
        }
        options
    }

    /// What the resource needs and takes no output from.
    fn dependencies(&self, resource: Resource) -> Vec<String> {
        let program = self.program;
        let mut names = Vec::new();
        if resource == Resource::Group(Home::File) && program.namespace == NamespaceSource::Created
        {
            names.push("namespace".to_owned());
        }
        if resource == program.resource_of(Item::Web) && program.migration.is_some() {
            names.push(migrations::RESOURCE_NAME.to_owned());
        } else if resource == program.resource_of(Item::Web) {
            for config in [Item::Settings, Item::Login] {
                let needed = program.resource_of(config);
                if needed != resource && !program.web_takes_output_of(config) {
                    names.push(program.resource_name(needed));
                }
            }
        }
        names.dedup();
        names.iter().map(|name| format!("${{{name}}}")).collect()
    }

    /// The resources of the config, except one that has `Web` too.
    fn dependencies_of_migration(&self) -> Vec<String> {
        let program = self.program;
        let mut needed =
            vec![program.resource_of(Item::Settings), program.resource_of(Item::Login)];
        needed.retain(|resource| *resource != program.resource_of(Item::Web));
        needed.dedup();
        needed.iter().map(|resource| format!("${{{}}}", program.resource_name(*resource))).collect()
    }

    fn patch_of_shared(&self) -> Value {
        let patches = &self.program.patches;
        let mut patch = json!({
            "type": "kubernetes:core/v1:ConfigMapPatch",
            "properties": {
                "metadata": {"name": "shared", "namespace": self.site.outside_namespace},
                "data": {"ours": manifests::patch_value(self.program)},
            },
        });
        if patches.has_fixed_field_manager {
            patch["properties"]["metadata"]["annotations"] =
                json!({"pulumi.com/patchFieldManager": "our-team"});
            patch["options"] =
                json!({"replacementTrigger": format!("take {}", patches.replacement_trigger)});
        }
        patch
    }

    fn patch_of_web(&self) -> Value {
        let metadata = json!({
            "name": self.name_expression(Item::Web),
            "namespace": self.namespace_expression(),
            "annotations": {"ours": manifests::patch_value(self.program)},
        });
        json!({"type": "kubernetes:apps/v1:DeploymentPatch", "properties": {"metadata": metadata}})
    }

    /// The path and content of each file that a group reads. Every path is always there, so that none goes stale.
    fn files(&self) -> Vec<(String, String)> {
        let is_emptied = self.program.mistake == Some(Mistake::EmptyFile);
        let file = if is_emptied { String::new() } else { self.documents(Home::File, false) };
        let mut files = vec![("file.yaml".to_owned(), file)];
        for home in [Home::Chart, Home::Release] {
            let folder = home.name();
            let description = format!("{{apiVersion: v2, name: {folder}, version: 1.0.0}}");
            files.push((format!("{folder}/Chart.yaml"), description));
            files.push((format!("{folder}/templates/all.yaml"), self.documents(home, false)));
            files.push((format!("{folder}/crds/all.yaml"), self.documents(home, true)));
        }
        files
    }

    fn documents(&self, home: Home, is_for_crds_folder: bool) -> String {
        if !self.program.has(Resource::Group(home)) {
            return String::new();
        }
        let mut spelling = Spelling::plain(self.site, self.program);
        if home != Home::File {
            spelling.password = "{{ .Values.password }}".to_owned();
            spelling.token = "{{ .Values.token }}".to_owned();
        }
        let mut documents = Vec::new();
        if !is_for_crds_folder {
            // With this, a group is never empty.
            let name = format!("about-{}", home.name());
            let metadata = json!({"name": name, "namespace": self.site.namespace});
            let mut about = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            if home == Home::Release {
                about["data"] = json!({"fullName": "{{ .Values.fullName | default `none` }}"});
            }
            documents.push(about);
            if home == Home::Release && self.program.mistake == Some(Mistake::InvalidHook) {
                let annotations = json!({"helm.sh/hook": "pre-upgrade"});
                let metadata = json!({"name": "Not_Valid", "annotations": annotations});
                documents
                    .push(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
            }
        }
        for item in self.program.items_in(home) {
            let is_in_crds_folder = item == Item::Crd && self.program.crd_is_in_crds_folder;
            if is_in_crds_folder == is_for_crds_folder {
                documents.push(manifests::manifest(self.site, self.program, item, home, &spelling));
            }
        }
        documents.iter().map(|document| format!("---\n{document}\n")).collect()
    }
}
