//! The Kubernetes objects that a [`Program`] stands for.

use serde_json::{Value, json};

use crate::migrations;
use crate::program::{Home, Item, Mistake, Program};

/// Every secret starts with this. Its length is a multiple of three, so their base64 forms start alike too.
pub const SECRET_PREFIX: &str = "hush-hush-42";

/// The names that keep one stack's objects apart from those of the others on the cluster.
#[derive(Clone, Debug)]
pub struct Site {
    /// The namespace of the items.
    pub namespace: String,
    /// A namespace that no program manages, for the ConfigMaps `shared` and `gate`.
    pub outside_namespace: String,
}

impl Site {
    pub fn crd_group(&self) -> String {
        format!("{}.example.com", self.outside_namespace)
    }

    pub fn crd_name(&self) -> String {
        format!("widgets.{}", self.crd_group())
    }

    /// The item's `metadata.name`, unless it is auto-named.
    pub fn object_name(&self, program: &Program, item: Item) -> String {
        match (item, program.item(item).name_version) {
            (Item::Crd, _) => self.crd_name(),
            (_, 0) => item.name().to_owned(),
            (_, version) => format!("{}-v{version}", item.name()),
        }
    }

    /// The ID by which the item is imported, which also ends its name as the child of a component.
    pub fn object_id(&self, program: &Program, item: Item) -> String {
        let name = self.object_name(program, item);
        if item == Item::Crd { name } else { format!("{}/{name}", self.namespace) }
    }
}

/// The parts of a manifest that each home spells in its own way: as text, or as an expression.
pub struct Spelling {
    pub namespace: String,
    pub settings_name: String,
    pub login_name: String,
    pub password: String,
    pub token: String,
}

impl Spelling {
    /// Every part as it ends up on the cluster, if no config is auto-named.
    pub fn plain(site: &Site, program: &Program) -> Spelling {
        Spelling {
            namespace: site.namespace.clone(),
            settings_name: site.object_name(program, Item::Settings),
            login_name: site.object_name(program, Item::Login),
            password: format!("{SECRET_PREFIX}-password-{}", program.password),
            token: format!("{SECRET_PREFIX}-token-{}", program.token.unwrap_or_default()),
        }
    }
}

/// The item as it should be on the cluster.
pub fn object(site: &Site, program: &Program, item: Item, spelling: &Spelling) -> Value {
    let declaration = program.item(item);
    let mut object = match item {
        Item::Uploads | Item::Archive => json!({"spec": claim_spec(declaration.class, 1)}),
        Item::Database => json!({"spec": database_spec(program)}),
        Item::Crd => json!({"spec": crd_spec(site)}),
        Item::Settings => json!({"data": {"VALUE": format!("setting-{}", program.setting)}}),
        Item::Login => json!({"stringData": {"VALUE": spelling.password}}),
        Item::Vault => json!({}),
        Item::Web => json!({"spec": web_spec(program, spelling)}),
    };
    object["apiVersion"] = item.api_version().into();
    object["kind"] = item.kind().into();
    let metadata = &mut object["metadata"];
    metadata["labels"] = json!({"item": item.name(), "edition": format!("e{}", declaration.label)});
    if !declaration.is_auto_named {
        metadata["name"] = site.object_name(program, item).into();
    }
    if item != Item::Crd {
        metadata["namespace"] = spelling.namespace.as_str().into();
    }
    if let Some(policy) = declaration.resource_policy {
        metadata["annotations"]["helm.sh/resource-policy"] = policy.into();
    }
    object
}

/// The item as `home` declares it: with the provider's options as annotations.
pub fn manifest(
    site: &Site,
    program: &Program,
    item: Item,
    home: Home,
    spelling: &Spelling,
) -> Value {
    let mut manifest = object(site, program, item, spelling);
    let mut set_option = |name: &str, value: &str| {
        manifest["metadata"]["annotations"][format!("pulumi.com/{name}")] = value.into();
    };
    if let Some(guard) = program.item(item).guard
        && home != Home::Release
    {
        set_option("guardData", &guard.to_string());
    }
    if item.is_config() && program.restart_consumers {
        set_option("restartConsumers", "true");
    }
    if item == Item::Web && program.rollback_on_failure {
        set_option("rollbackOnFailure", "true");
    }
    if item == Item::Web && program.mistake == Some(Mistake::CrashingImage) {
        set_option("timeoutSeconds", "2");
    }
    manifest
}

pub fn class_name(class: u32) -> String {
    format!("testbed-{class}")
}

fn claim_spec(class: u32, gibibytes: u32) -> Value {
    json!({
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": class_name(class),
        "resources": {"requests": {"storage": format!("{gibibytes}Gi")}},
    })
}

fn database_spec(program: &Program) -> Value {
    let policy = |deletes: bool| if deletes { "Delete" } else { "Retain" };
    let mounts = json!([{"name": "data", "mountPath": "/data"}]);
    let claim = claim_spec(program.item(Item::Database).class, program.database.gibibytes);
    let mut spec = json!({
        "serviceName": "database",
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": "database"}},
        "persistentVolumeClaimRetentionPolicy": {
            "whenScaled": policy(program.database.deletes_claims_when_scaled),
            "whenDeleted": policy(program.database.deletes_claims_when_deleted),
        },
        "template": {
            "metadata": {"labels": {"app": "database"}},
            "spec": {"containers": [{"name": "main", "image": "postgres", "volumeMounts": mounts}]},
        },
        "volumeClaimTemplates": [
            {"metadata": {"name": "data"}, "spec": claim},
        ],
    });
    if let Some(replicas) = program.database.replicas {
        spec["replicas"] = replicas.into();
    }
    spec
}

fn crd_spec(site: &Site) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    json!({
        "group": site.crd_group(),
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    })
}

fn web_spec(program: &Program, spelling: &Spelling) -> Value {
    let image = match program.mistake {
        Some(Mistake::InvalidImage) => "testbed/invalid-name".to_owned(),
        Some(Mistake::CrashingImage) => "testbed/crash".to_owned(),
        Some(Mistake::UnreadyImage) => "testbed/never-ready".to_owned(),
        _ => format!("nginx:{}", program.image),
    };
    let mut variables = vec![json!({"name": "MODE", "value": "production"})];
    if let Some(migration) = program.migration {
        variables
            .push(json!({"name": migrations::VARIABLE, "value": migration.version.to_string()}));
    }
    if program.token.is_some() {
        variables.push(json!({"name": "TOKEN", "value": spelling.token}));
    }
    let container = json!({
        "name": "main",
        "image": image,
        "env": variables,
        "envFrom": [
            {"prefix": "SETTINGS_", "configMapRef": {"name": spelling.settings_name}},
            {"prefix": "LOGIN_", "secretRef": {"name": spelling.login_name}},
        ],
    });
    json!({
        "replicas": 1,
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web"}}, "spec": {"containers": [container]}},
    })
}

/// The value that the Patches write.
pub fn patch_value(program: &Program) -> String {
    format!("patch-{}", program.patches.value)
}
