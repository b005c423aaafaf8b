//! The Helm Release, and the inputs that it shares with the Chart component.

use provider_core::options::Options;
use serde_json::{Value, json};

use super::base_package::BASE;
use super::options;
use super::spec::{Members, Properties, Row, any, array, asset, boolean, described, integer, map};
use super::spec::{reference, secret, string};

pub const RELEASE: &str = "kubernetes:helm.sh/v3:Release";
const REPOSITORY: &str = "kubernetes:helm.sh/v3:RepositoryOpts";
const STATUS: &str = "kubernetes:helm.sh/v3:ReleaseStatus";

pub fn add(members: &mut Members) {
    let mut inputs = Properties::from_rows(chart_inputs().into_iter().chain(release_inputs()));
    let mut outputs = inputs.clone();
    outputs.add(
        "status",
        described(reference(STATUS), "The release as Helm last recorded it."),
        true,
    );
    let compat = json!({"type": "string", "const": "true"});
    inputs.add("compat", described(compat, "Set by the SDK, and ignored."), false);
    inputs.add(options::INPUT, options::property(BASE), false);
    let description =
        "Installs a chart as a Helm release, which the `helm` command can see and manage too.";
    members.resources.insert(RELEASE.to_owned(), outputs.into_resource(description, inputs));

    let status = Properties::from_rows([
        (
            "status!",
            string(),
            "Helm's word for the release's state, such as `deployed` or `failed`.",
        ),
        ("name", string(), "The release's name."),
        ("namespace", string(), "The release's namespace."),
        ("revision", integer(), "Counts installs, upgrades and rollbacks, from 1."),
        ("chart", string(), "The chart's name."),
        ("version", string(), "The chart's version."),
        ("appVersion", string(), "The version of the application in the chart."),
    ]);
    members.types.insert(STATUS.to_owned(), status.into_type(None));
    members.types.insert(REPOSITORY.to_owned(), repository(string));
}

/// `file` is how the resource takes a file: as a path or as an asset.
pub fn repository(file: fn() -> Value) -> Value {
    let properties = Properties::from_rows([
        ("repo", string(), "The repository's URL."),
        ("username", string(), "The user to log in as."),
        ("password", secret(string()), "That user's password."),
        ("caFile", file(), "The certificate authorities to trust."),
        ("certFile", file(), "A client certificate."),
        ("keyFile", file(), "The key of that certificate."),
    ]);
    properties.into_type(Some("A chart repository, and how to reach it."))
}

pub fn chart_inputs() -> Vec<Row<'static>> {
    vec![
        (
            "chart!",
            string(),
            "A directory, an archive, a name in a repository, a URL or an `oci://` reference.",
        ),
        ("version", string(), "The chart's version, or a range. Default: the newest."),
        ("devel", boolean(), "With no `version`, consider pre-releases too."),
        ("namespace", string(), "The release's namespace. Default: the provider's."),
        (
            "valueYamlFiles",
            array(asset()),
            "Files of values. A later one overrides an earlier one.",
        ),
        ("values", map(any()), "Values that override those of `valueYamlFiles`."),
        ("dependencyUpdate", boolean(), "Fetch the chart's dependencies if they are missing."),
        ("skipCrds", boolean(), "Leave out the chart's `crds/` directory."),
        ("verify", boolean(), "Refuse a chart that no key in `keyring` has signed."),
    ]
}

fn release_inputs() -> Vec<Row<'static>> {
    vec![
        (
            "name",
            string(),
            "The release's name. Default: this resource's name with a random suffix.",
        ),
        ("description", string(), "A note to record with the revision."),
        ("repositoryOpts", reference(REPOSITORY), "Where to fetch the chart from."),
        ("keyring", string(), "The path of the public keys that `verify` trusts."),
        ("postrender", string(), "A program that edits the rendered manifests."),
        ("timeout", integer(), "How many seconds an operation may take. Default: 300."),
        ("maxHistory", integer(), "How many revisions Helm keeps. Default: all."),
        ("atomic", boolean(), "Undo an install or upgrade that fails."),
        ("cleanupOnFail", boolean(), "Delete the objects that a failed upgrade added."),
        ("createNamespace", boolean(), "Create the namespace if it is missing."),
        ("disableCRDHooks", boolean(), "Run no hooks on an upgrade."),
        ("disableWebhooks", boolean(), "Run no hooks on an install."),
        (
            "disableOpenapiValidation",
            boolean(),
            "Don't check the manifests against the cluster's schemas.",
        ),
        ("forceUpdate", boolean(), "Replace objects on an upgrade instead of patching them."),
        ("lint", boolean(), "Run `helm lint` before an upgrade."),
        ("recreatePods", boolean(), "Restart the release's pods on an upgrade."),
        ("renderSubchartNotes", boolean(), "Include the notes of subcharts."),
        (
            "replace",
            boolean(),
            "Take the name of a release that was deleted and is still in the history.",
        ),
        ("resetValues", boolean(), "Start an upgrade from the chart's own values."),
        ("reuseValues", boolean(), "Start an upgrade from the values of the last revision."),
        (Options::SKIP_AWAIT.name, boolean(), "Don't wait for the release's objects to be ready."),
        ("waitForJobs", boolean(), "Also wait for the release's Jobs to complete."),
        (
            "takeOwnership",
            boolean(),
            "Adopt objects that exist already and belong to no release, or to another.",
        ),
        (
            "resourceNames",
            map(array(string())),
            "The release's objects, by kind. Ignored as an input.",
        ),
        ("manifest", map(any()), "Ignored."),
        ("allowNullValues", boolean(), "Ignored: null values are always kept."),
    ]
}
