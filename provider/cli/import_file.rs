//! `import-file`: lists what is in some namespaces, for `pulumi import --file`. It only reads.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use client::connection::{Connection, Source};
use client::{Address, Api, ApiResource, Budget};
use futures_util::future::join_all;
use k8s::kinds;
use k8s::object::{Gvk, Json, Object, ObjectRef};
use provider_core::config::Config;
use provider_core::helm::annotations::RESOURCE_POLICY;
use provider_core::helm::history::History;
use provider_core::helm::ownership::ReleaseId;
use provider_core::import::listing::{self, Skipped};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::suggest::some_of;

use super::{Error, block_on};
use crate::call::{Call, Level, Log};
use crate::cluster::{Cluster, Context, is_in_release, record_kind};
use crate::run::Run;

/// How many names a line about skipped objects has.
const NAMES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A namespace to list. It may be repeated
    #[arg(long, short, required = true, value_name = "NAME", value_parser = parse_namespace)]
    namespace: Vec<String>,
    /// List only built-in kinds and Releases, or only custom resources
    #[arg(long, value_name = "KINDS")]
    only: Option<Kinds>,
    /// The kubeconfig file. [default: $KUBECONFIG, or else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig context. [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// Pulumi generates code only for the types in the provider's schema, which has no custom resources.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Kinds {
    BuiltIn,
    Custom,
}

impl Kinds {
    fn of(gvk: &Gvk) -> Self {
        if kinds::is_built_in(gvk) || *gvk == release_kind() { Self::BuiltIn } else { Self::Custom }
    }
}

fn release_kind() -> Gvk {
    Gvk::new("helm.sh/v3", "Release")
}

/// An empty name would list all namespaces.
fn parse_namespace(name: &str) -> Result<String, &'static str> {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    if name.is_empty() || !name.bytes().all(is_allowed) {
        return Err(
            "a name has only lower-case letters, digits and hyphens. For several, repeat the flag",
        );
    }
    Ok(name.into())
}

/// Prints the import file on standard output, and all else on standard error.
pub(super) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let mut inventory = block_on(async { Ok(take_inventory(arguments).await) })??;
    for ((reason, kind), ids) in &inventory.skipped {
        note(format_args!("Skipped {kind} {}: {reason}.", some_of(ids, NAMES_SHOWN)));
    }
    let imported = &mut inventory.imported;
    imported.sort_by_key(|object| (object.id(), object.gvk.clone()));
    let custom_count =
        imported.iter().filter(|object| Kinds::of(&object.gvk) == Kinds::Custom).count();
    imported.retain(|object| arguments.only.is_none_or(|only| only == Kinds::of(&object.gvk)));
    note(format_args!(
        "Resources to import: {}. The Namespace itself is left out, because destroying it would also delete the skipped objects.",
        imported.len()
    ));
    match arguments.only {
        _ if custom_count == 0 => {}
        None => note(format_args!(
            "Custom resources among them: {custom_count}. With those in the file, `pulumi import` fails to generate \
             any code. Make one file with `--only built-in`, and another with `--only custom` for \
             `pulumi import --generate-code=false`."
        )),
        Some(Kinds::BuiltIn) => note(format_args!(
            "Custom resources that were left out: {custom_count}. `--only custom` lists them."
        )),
        Some(Kinds::Custom) => {}
    }
    writeln!(io::stdout(), "{:#}", listing::import_file(imported))
        .map_err(|cause| Error::Listing(format!("can't print the import file: {cause}")))?;
    Ok(ExitCode::SUCCESS)
}

/// Prints one line on standard error, with spaces in place of control characters.
fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", text.to_string().replace(char::is_control, " "));
}

struct StandardError;

impl Log for StandardError {
    fn send(&self, _: &str, level: Level, message: String) {
        if level != Level::Debug && !message.is_empty() {
            note(message);
        }
    }
}

#[derive(Default)]
struct Inventory {
    imported: Vec<ObjectRef>,
    /// The IDs of the skipped objects, by the reason and their kind.
    skipped: BTreeMap<(Skipped, String), Vec<String>>,
}

impl Inventory {
    fn add(&mut self, object: ObjectRef, reason_to_skip: Option<Skipped>) {
        match reason_to_skip {
            Some(reason) => {
                self.skipped.entry((reason, object.gvk.kind.clone())).or_default().push(object.id())
            }
            None => self.imported.push(object),
        }
    }
}

async fn take_inventory(arguments: &Arguments) -> Result<Inventory, Error> {
    let config =
        Config::parse(&Value::Null, &|name| std::env::var(name).ok(), &mut Findings::default());
    let source = Source {
        kubeconfig: arguments.kubeconfig.clone(),
        context: arguments.context.clone(),
        cluster: None,
    };
    let connection =
        Connection::open(&source).map_err(|cause| Error::Listing(cause.to_string()))?;
    let cluster = Cluster::connect(connection, &config);
    let run = Run::new(config, String::new());
    let new_call = || Call::new("", Arc::new(StandardError), Default::default());

    let resources = namespaced_kinds(&*cluster.api, &new_call().budget).await?;
    let mut inventory = Inventory::default();
    for namespace in BTreeSet::from_iter(&arguments.namespace) {
        let context = Context { run: &run, cluster: &cluster, call: &new_call() };
        check_exists(context, namespace).await?;
        let objects = list_namespace(context, &resources, namespace).await?;
        add_releases(&mut inventory, &run.config, &objects);
        for (object, metadata) in objects {
            let reason = reason_to_skip(context, &object, &metadata).await?;
            inventory.add(object, reason);
        }
    }
    Ok(inventory)
}

/// Each namespaced kind of the cluster, in its preferred version.
async fn namespaced_kinds(api: &dyn Api, budget: &Budget) -> Result<Vec<ApiResource>, Error> {
    let mut api_versions = api.api_versions(budget).await.map_err(|cause| {
        Error::Listing(format!("can't ask the cluster which kinds it has: {cause}"))
    })?;
    // An old server has each Ingress in this obsolete group too.
    api_versions.retain(|api_version| !api_version.starts_with("extensions/"));
    let budget = &budget.with_retries(client::Retries::ExceptApiServices);
    let lists = join_all(api_versions.iter().map(|version| api.resources(budget, version))).await;
    let mut seen = HashSet::new();
    let mut found = Vec::new();
    for (api_version, list) in api_versions.iter().zip(lists) {
        let resources = list.unwrap_or_else(|cause| {
            note(format_args!("Could not list the kinds of {api_version}: {cause}"));
            Vec::new()
        });
        for resource in resources {
            let is_subresource = resource.plural.contains('/');
            if resource.namespaced
                && !is_subresource
                && listing::is_worth_listing(&resource.gvk)
                && seen.insert((resource.gvk.group.clone(), resource.gvk.kind.clone()))
            {
                found.push(resource);
            }
        }
    }
    Ok(found)
}

/// Fails for a misspelt namespace, which would otherwise look empty. An identity that may not read the
/// Namespace may still list what is in it.
async fn check_exists(context: Context<'_>, name: &str) -> Result<(), Error> {
    let resource = &ApiResource::built_in("v1", "Namespace", "namespaces");
    match context.api().get(context.budget(), Address { resource, namespace: None, name }).await {
        Ok(Some(_)) => Ok(()),
        Ok(None) => Err(Error::Listing(format!("the cluster has no namespace {name:?}"))),
        Err(error) if error.code() == Some(403) => Ok(()),
        Err(cause) => Err(Error::Listing(format!("can't read the namespace {name:?}: {cause}"))),
    }
}

/// Every object of the namespace, with its metadata. It names the kinds that could not be listed, and
/// fails if none could.
async fn list_namespace(
    context: Context<'_>,
    resources: &[ApiResource],
    namespace: &str,
) -> Result<Vec<(ObjectRef, Json)>, Error> {
    let budget = &context.budget().with_retries(client::Retries::ExceptApiServices);
    let list = async |resource: &ApiResource| {
        let mut objects = Vec::new();
        let mut visit = |metadata: Json| {
            let name = metadata.name().unwrap_or_default().into();
            let namespace = Some(namespace.into());
            objects.push((ObjectRef { gvk: resource.gvk.clone(), namespace, name }, metadata));
        };
        let collection = resource.collection(Some(namespace));
        context.api().list_each(budget, &collection, true, &mut visit).await?;
        Ok::<_, client::Error>(objects)
    };
    let mut lists = Vec::new();
    let mut forbidden = Vec::new();
    for (resource, result) in resources.iter().zip(join_all(resources.iter().map(&list)).await) {
        let kind = &resource.gvk.kind;
        match result {
            Ok(objects) => lists.push(objects),
            Err(error) if error.code() == Some(403) => forbidden.push(kind.as_str()),
            Err(cause) => note(format_args!("Could not list {kind} in {namespace}: {cause}")),
        }
    }
    if !forbidden.is_empty() {
        note(format_args!(
            "Could not list these kinds in {namespace}, because that is forbidden to the kubeconfig's user: {}.",
            forbidden.join(", ")
        ));
    }
    if forbidden.contains(&"Secret") {
        note("Helm keeps its releases in Secrets, so those are missing too.");
    }
    if lists.is_empty() {
        return Err(Error::Listing(format!(
            "no kind could be listed in {namespace}. Check that the kubeconfig's user may `list` objects there"
        )));
    }
    Ok(lists.concat())
}

/// Adds each release that has records among the `objects` of one namespace.
fn add_releases(inventory: &mut Inventory, config: &Config, objects: &[(ObjectRef, Json)]) {
    let mut records: BTreeMap<_, Vec<Json>> = BTreeMap::new();
    for (object, metadata) in objects {
        if listing::is_helm_record(&object.gvk, metadata) {
            let name = metadata.label("name").unwrap_or_default().into();
            let release = ObjectRef { gvk: release_kind(), name, ..object.clone() };
            records.entry((release, &object.gvk)).or_default().push(metadata.clone());
        }
    }
    let driver_kind = record_kind(config).map(|resource| resource.gvk);
    for ((release, kind), records) in records {
        let reason = if driver_kind.as_ref() == Some(kind) {
            listing::reason_to_skip_release(&History::of(&records))
        } else {
            Some(Skipped::OfOtherDriver(kind.kind.clone()))
        };
        inventory.add(release, reason);
    }
}

/// An object that a release has left behind, for `helm.sh/resource-policy: keep`, still names that
/// release. So the release's records are asked.
async fn reason_to_skip(
    context: Context<'_>,
    object: &ObjectRef,
    metadata: &Json,
) -> Result<Option<Skipped>, Error> {
    let reason = listing::reason_to_skip(&object.gvk, metadata);
    let (None, Some(release)) = (&reason, ReleaseId::named_by(metadata)) else { return Ok(reason) };
    let id = format!("{}/{}", release.namespace, release.name);
    // Without `keep`, the records may only be under another driver than ours.
    let may_be_left_behind = metadata.annotation(RESOURCE_POLICY).is_some();
    let is_in_release = !may_be_left_behind
        || is_in_release(context, release, object).await.map_err(|cause| {
            Error::Listing(format!("can't read the Helm release {id}: {cause}"))
        })?;
    Ok(is_in_release.then_some(Skipped::InRelease(id)))
}
