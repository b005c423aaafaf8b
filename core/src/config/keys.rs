//! The one definition of the provider's config keys, for the parser, the package schema and the docs.

#[derive(Clone, Copy, Debug)]
pub enum Type {
    Boolean,
    Integer,
    Number,
    Text,
    Object(&'static [Key]),
    /// A list of `{match, ...options}`.
    AwaitRules,
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub value_type: Type,
    /// The environment variable that applies when the key is not set.
    pub variable: Option<&'static str>,
    pub description: &'static str,
    /// Whether the Go plugin has the key. The official SDKs' `Provider` classes cannot take the
    /// others, so an explicit provider reads those from the stack's config.
    pub known_to_go: bool,
}

const fn key(name: &'static str, value_type: Type, description: &'static str) -> Key {
    Key { name, value_type, variable: None, description, known_to_go: true }
}

impl Key {
    const fn or(self, variable: &'static str) -> Self {
        Self { variable: Some(variable), ..self }
    }

    const fn ours(self) -> Self {
        Self { known_to_go: false, ..self }
    }
}

pub const KEYS: &[Key] = &[
    key("kubeconfig", Type::Text, "A kubeconfig's text, its path, or a list of paths as in `KUBECONFIG`."),
    key("context", Type::Text, "The kubeconfig context to use instead of the current one."),
    key("cluster", Type::Text, "The kubeconfig cluster to use instead of the context's."),
    key("namespace", Type::Text, "The namespace of objects that name none. By default the context's, else `default`."),
    key(
        "clusterIdentifier",
        Type::Text,
        "Names the cluster. While it stays the same no config change replaces resources, and a new value replaces all.",
    ),
    key("enableServerSideApply", Type::Boolean, "Use server-side apply, the default. With false, use client-side apply.")
        .or("PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY"),
    key("upsertExistingObjects", Type::Boolean, "Let a create take over an object that exists. Needs server-side apply.")
        .or("PULUMI_K8S_UPSERT_EXISTING_OBJECTS"),
    key("enablePatchForce", Type::Boolean, "Take over conflicting fields on every apply.")
        .or("PULUMI_K8S_ENABLE_PATCH_FORCE"),
    key("enableConfigMapMutable", Type::Boolean, "Update a ConfigMap's data in place instead of replacing it.")
        .or("PULUMI_K8S_ENABLE_CONFIGMAP_MUTABLE"),
    key("enableSecretMutable", Type::Boolean, "Update a Secret's data in place instead of replacing it.")
        .or("PULUMI_K8S_ENABLE_SECRET_MUTABLE"),
    key(
        "deleteUnreachable",
        Type::Boolean,
        "On refresh and delete, drop resources from the state if no connection to the cluster can be made.",
    )
    .or("PULUMI_K8S_DELETE_UNREACHABLE"),
    key(
        "skipUpdateUnreachable",
        Type::Boolean,
        "Leave existing resources as they are in the state if no connection to the cluster can be made.",
    )
    .or("PULUMI_K8S_SKIP_UPDATE_UNREACHABLE"),
    key("renderYamlToDirectory", Type::Text, "Write objects to YAML files in this folder instead of to a cluster."),
    key("alwaysRender", Type::Boolean, "With `renderYamlToDirectory`, write every file on every update."),
    key("suppressDeprecationWarnings", Type::Boolean, "Do not warn about deprecated API versions.")
        .or("PULUMI_K8S_SUPPRESS_DEPRECATION_WARNINGS"),
    key("suppressHelmHookWarnings", Type::Boolean, "Do not warn about Helm hooks that are applied as ordinary objects.")
        .or("PULUMI_K8S_SUPPRESS_HELM_HOOK_WARNINGS"),
    key("strictMode", Type::Boolean, "Refuse default providers, and providers without `kubeconfig` and `context`."),
    key("rejectUnknownResources", Type::Boolean, "Fail, instead of warning, on a field that the server does not know."),
    key("enableReplaceCRD", Type::Boolean, "Obsolete: a CRD is always updated in place. Setting it draws a warning."),
    key("kubeClientSettings", Type::Object(CLIENT_KEYS), "Limits on requests to the API server."),
    key("helmReleaseSettings", Type::Object(HELM_KEYS), "Where Helm keeps releases, plugins and repositories."),
    key("awaitRules", Type::AwaitRules, "Options for every object that matches a pattern.").ours(),
    key("runHelmHooks", Type::Boolean, "Run the install and upgrade hooks of a `helm.sh/v4` Chart.").ours(),
    key("helmPath", Type::Text, "The Helm program. By default `helm` on `PATH`.").or("PULUMI_K8S_HELM_PATH").ours(),
    key("kustomizePath", Type::Text, "The kustomize program. By default `kustomize` on `PATH`.")
        .or("PULUMI_K8S_KUSTOMIZE_PATH")
        .ours(),
];

const CLIENT_KEYS: &[Key] = &[
    key(
        "qps",
        Type::Number,
        "The most requests a second. By default only the server's own limits apply.",
    )
    .or("PULUMI_K8S_CLIENT_QPS"),
    key(
        "burst",
        Type::Integer,
        "How many requests may go at once before `qps` applies. Default 120.",
    )
    .or("PULUMI_K8S_CLIENT_BURST"),
    key(
        "timeout",
        Type::Integer,
        "Seconds until a request, other than a watch, is given up and retried. Default 32.",
    )
    .or("PULUMI_K8S_CLIENT_TIMEOUT"),
];

const HELM_KEYS: &[Key] = &[
    key(
        "driver",
        Type::Text,
        "Where release records are stored: `secret` (the default), `configmap` or `sql`.",
    )
    .or("PULUMI_K8S_HELM_DRIVER"),
    key("pluginsPath", Type::Text, "The folder of Helm's plugins.")
        .or("PULUMI_K8S_HELM_PLUGINS_PATH"),
    key("registryConfigPath", Type::Text, "The file of OCI registry logins.")
        .or("PULUMI_K8S_HELM_REGISTRY_CONFIG_PATH"),
    key("repositoryConfigPath", Type::Text, "The file of repository names and URLs.")
        .or("PULUMI_K8S_HELM_REPOSITORY_CONFIG_PATH"),
    key("repositoryCache", Type::Text, "The folder of cached repository indexes.")
        .or("PULUMI_K8S_HELM_REPOSITORY_CACHE"),
];
