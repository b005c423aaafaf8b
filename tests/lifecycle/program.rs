//! The model of a Pulumi program: which objects it declares, where, and with which options.

use std::collections::BTreeMap;

/// One of the objects that a program may declare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Item {
    /// A PersistentVolumeClaim.
    Uploads,
    /// A second PersistentVolumeClaim.
    Archive,
    /// A StatefulSet with a claim template.
    Database,
    /// A CRD. People create its objects with kubectl.
    Crd,
    /// A ConfigMap that `Web` uses.
    Settings,
    /// A Secret that `Web` uses.
    Login,
    /// A Secret that has no data in the program. People add its keys with kubectl.
    Vault,
    /// A Deployment.
    Web,
}

impl Item {
    pub const ALL: [Item; 8] = [
        Item::Uploads,
        Item::Archive,
        Item::Database,
        Item::Crd,
        Item::Settings,
        Item::Login,
        Item::Vault,
        Item::Web,
    ];

    /// The value of the object's label `item`, and the start of the names of the object and its resource.
    pub fn name(self) -> &'static str {
        match self {
            Item::Uploads => "uploads",
            Item::Archive => "archive",
            Item::Database => "database",
            Item::Crd => "widgets",
            Item::Settings => "settings",
            Item::Login => "login",
            Item::Vault => "vault",
            Item::Web => "web",
        }
    }

    pub fn api_version(self) -> &'static str {
        match self {
            Item::Database | Item::Web => "apps/v1",
            Item::Crd => "apiextensions.k8s.io/v1",
            _ => "v1",
        }
    }

    pub fn kind(self) -> &'static str {
        match self {
            Item::Uploads | Item::Archive => "PersistentVolumeClaim",
            Item::Database => "StatefulSet",
            Item::Crd => "CustomResourceDefinition",
            Item::Settings => "ConfigMap",
            Item::Login | Item::Vault => "Secret",
            Item::Web => "Deployment",
        }
    }

    pub fn is_claim(self) -> bool {
        matches!(self, Item::Uploads | Item::Archive)
    }

    /// Whether the pods of `Web` need it to start.
    pub fn is_config(self) -> bool {
        matches!(self, Item::Settings | Item::Login)
    }

    /// Whether it exists to hold data, so that a user might protect or guard it.
    pub fn is_storage(self) -> bool {
        !self.is_config() && self != Item::Web
    }
}

/// What declares an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    /// A resource of the object's own.
    Object,
    /// A `yaml/v2:ConfigFile`.
    File,
    /// A `helm.sh/v4:Chart`.
    Chart,
    /// A `helm.sh/v3:Release`.
    Release,
}

impl Home {
    /// The homes that hold several objects.
    pub const GROUPS: [Home; 3] = [Home::File, Home::Chart, Home::Release];

    pub fn name(self) -> &'static str {
        match self {
            Home::Object => "object",
            Home::File => "file",
            Home::Chart => "chart",
            Home::Release => "release",
        }
    }
}

/// A resource of the program. The children of a component are not among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Object(Item),
    Group(Home),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Declared,
    /// Switched off, and not on the cluster.
    Absent,
    /// Switched off, but its object was left on the cluster on purpose.
    LeftBehind,
}

/// What the program says about one [`Item`].
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub presence: Presence,
    pub home: Home,
    /// In the first half of a move, the home that still declares the object too.
    pub former_home: Option<Home>,
    pub is_auto_named: bool,
    /// How often `metadata.name` has changed.
    pub name_version: u32,
    /// The value of a label.
    pub label: u32,
    /// The number of the storage class, for a claim or a claim template.
    pub class: u32,
    /// The option `guardData`. In a Release, [`Program::release_guard`] takes its place.
    pub guard: Option<bool>,
    /// The annotation `helm.sh/resource-policy`.
    pub resource_policy: Option<&'static str>,
    /// The resource option, which only counts under [`Home::Object`].
    pub protect: bool,
    /// The resource option, which only counts under [`Home::Object`].
    pub delete_before_replace: bool,
}

/// Where the objects' Namespace comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NamespaceSource {
    /// It is not in the program.
    Outside,
    /// The program creates it, and the other resources take their namespace from its outputs.
    Created,
    /// The program imports it, with `retainOnDelete`. The other resources spell its name out.
    Imported,
}

/// What a user adds for the one update that renames or moves something, and then takes out again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handover {
    /// A resource, and the URN in its `aliases`.
    pub alias: Option<(Resource, String)>,
    /// The resource that has the option `import`.
    pub import: Option<Resource>,
    pub upsert_existing_objects: bool,
    pub take_ownership: bool,
}

/// A mistake in the program, which the user mends after one update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mistake {
    /// The pods of `Web` fail in a way that ends the wait at once.
    InvalidImage,
    /// The pods of `Web` crash until a short timeout ends the wait.
    CrashingImage,
    /// The pods of `Web` never become ready, and the user ends the wait.
    UnreadyImage,
    /// The Job of a new migration fails.
    FailingMigration,
    /// The server refuses the ConfigMap `gate`, which a Namespace in the program depends on.
    InvalidLabel,
    /// The server refuses a pre-upgrade hook of the Release.
    InvalidHook,
    /// The ConfigFile's file has zero bytes.
    EmptyFile,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    pub replicas: Option<u32>,
    /// The size in its claim template.
    pub gibibytes: u32,
    pub deletes_claims_when_scaled: bool,
    pub deletes_claims_when_deleted: bool,
}

/// A Job that depends on the config, and that `Web` depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Migration {
    pub version: u32,
    pub has_time_to_live: bool,
}

/// A Patch of the ConfigMap `shared`, which kubectl made, and one of `Web` while that is a resource of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Patches {
    pub are_declared: bool,
    pub value: u32,
    pub has_fixed_field_manager: bool,
    pub replacement_trigger: u32,
}

/// Each number is the version of a value, which an edit raises.
#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub items: BTreeMap<Item, Declaration>,
    /// How often each resource has been renamed.
    pub renames: BTreeMap<Resource, u32>,
    pub namespace: NamespaceSource,
    pub database: Database,
    pub patches: Patches,
    pub migration: Option<Migration>,
    pub image: u32,
    pub setting: u32,
    pub password: u32,
    /// A secret in a variable of `Web`.
    pub token: Option<u32>,
    pub restart_consumers: bool,
    pub rollback_on_failure: bool,
    pub vault_ignores_data: bool,
    /// Whether a chart has the CRD in `crds/`, and not in `templates/`.
    pub crd_is_in_crds_folder: bool,
    pub release_guard: Option<bool>,
    pub release_is_atomic: bool,
    /// The Release's `description`, which it lists in `replaceOnChanges`.
    pub release_description: u32,
    /// Without this, the Release has only the secret values that its objects need.
    pub release_has_values: bool,
    pub handover: Handover,
    pub mistake: Option<Mistake>,
}

impl Program {
    pub fn item(&self, item: Item) -> &Declaration {
        &self.items[&item]
    }

    pub fn item_mut(&mut self, item: Item) -> &mut Declaration {
        self.items.get_mut(&item).expect("a program has a declaration for each item")
    }

    pub fn declares(&self, item: Item) -> bool {
        self.item(item).presence == Presence::Declared
    }

    /// Whether `home` declares the item, if only until the end of a move.
    pub fn declares_in(&self, item: Item, home: Home) -> bool {
        let declaration = self.item(item);
        self.declares(item) && (declaration.home == home || declaration.former_home == Some(home))
    }

    pub fn items_in(&self, home: Home) -> Vec<Item> {
        Item::ALL.into_iter().filter(|item| self.declares_in(*item, home)).collect()
    }

    /// A group stays in the program while it is the home of any item, even of one that is switched off.
    pub fn has(&self, resource: Resource) -> bool {
        match resource {
            Resource::Object(item) => self.declares_in(item, Home::Object),
            Resource::Group(home) => self.items.values().any(|declaration| {
                declaration.home == home || declaration.former_home == Some(home)
            }),
        }
    }

    pub fn has_left_something_behind(&self, home: Home) -> bool {
        self.items.values().any(|declaration| {
            declaration.home == home && declaration.presence == Presence::LeftBehind
        })
    }

    /// The resource whose inputs or files declare the item.
    pub fn resource_of(&self, item: Item) -> Resource {
        match self.item(item).home {
            Home::Object => Resource::Object(item),
            group => Resource::Group(group),
        }
    }

    pub fn resource_name(&self, resource: Resource) -> String {
        let stem = match resource {
            Resource::Object(item) => item.name(),
            Resource::Group(home) => home.name(),
        };
        format!("{stem}{}", self.renames.get(&resource).unwrap_or(&0))
    }

    pub fn rename(&mut self, resource: Resource) {
        *self.renames.entry(resource).or_default() += 1;
    }

    /// The `guardData` that holds for the item.
    pub fn guard(&self, item: Item) -> Option<bool> {
        if self.item(item).home == Home::Release {
            self.release_guard
        } else {
            self.item(item).guard
        }
    }

    pub fn set_guard(&mut self, item: Item, guard: Option<bool>) {
        if self.item(item).home == Home::Release {
            self.release_guard = guard;
        } else {
            self.item_mut(item).guard = guard;
        }
    }

    pub fn protects(&self, item: Item) -> bool {
        self.declares_in(item, Home::Object) && self.item(item).protect
    }

    pub fn protects_anything(&self) -> bool {
        Item::ALL.into_iter().any(|item| self.protects(item))
    }

    /// Whether `Web` takes the name of this ConfigMap or Secret from its resource's outputs.
    pub fn web_takes_output_of(&self, config: Item) -> bool {
        self.item(Item::Web).home == Home::Object && self.item(config).home == Home::Object
    }

    pub fn patches_web(&self) -> bool {
        self.patches.are_declared
            && self.declares(Item::Web)
            && self.item(Item::Web).home == Home::Object
    }

    /// Whether Helm installs the item once, and never updates or deletes it.
    pub fn is_only_installed(&self, item: Item) -> bool {
        item == Item::Crd && self.crd_is_in_crds_folder && self.item(item).home == Home::Release
    }

    /// Whether a user could write this program, and expect it to come up.
    pub fn is_valid(&self) -> bool {
        let web_home = self.item(Item::Web).home;
        let can_be_named = |(item, declaration): (&Item, &Declaration)| {
            let is_reachable = !item.is_config() || web_home == Home::Object;
            !declaration.is_auto_named || (declaration.home == Home::Object && is_reachable)
        };
        // A plain file has no way to mark a variable as secret.
        let token_is_secret = self.token.is_none() || web_home != Home::File;
        let crd_has_its_folder = !self.crd_is_in_crds_folder
            || matches!(self.item(Item::Crd).home, Home::Chart | Home::Release);
        self.items.iter().all(can_be_named) && token_is_secret && crd_has_its_folder
    }
}
