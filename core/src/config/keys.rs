//! The provider's config keys. Each is one entry here, from which come its field, its parsing, its
//! default, its entry in the package schema and its row in the docs.

use std::time::Duration;

use super::key::{Key, KeyType, Type};
use crate::options::Rules;
use crate::pulumi::findings::Findings;
use crate::pulumi::value::Value;
use crate::target_version::TargetVersion;

/// Declares a struct of settings, a constant such as `Config::KUBECONFIG` for each key, and `KEYS`.
///
/// An entry is `CONSTANT(field): Type = key(name, description)`, followed by any of [`Key`]'s builder
/// methods. A key that needs no field leaves out `(field)`. The fields in the struct's own braces
/// belong to no single key, and start at their defaults.
macro_rules! keys {
    (
        $(#[$attribute:meta])*
        pub struct $settings:ident { $($(#[$doc:meta])* pub $other:ident: $other_type:ty,)* }

        $(
            $constant:ident $(($field:ident))?: $type:ty = key($name:expr, $description:literal $(,)?)
                $(.$method:ident($($argument:literal)?))*;
        )*
    ) => {
        $(#[$attribute])*
        pub struct $settings {
            $($(#[doc = $description] pub $field: $type,)?)*
            $($(#[$doc])* pub $other: $other_type,)*
        }

        impl $settings {
            $(pub const $constant: Key =
                Key::new($name, <$type>::TYPE, $description)$(.$method($($argument)?))*;)*

            /// Every key, in the order of the docs.
            pub const KEYS: &[Key] = &[$(Self::$constant),*];
        }

        impl KeyType for $settings {
            const TYPE: Type = Type::Object(Self::KEYS);

            fn from_resolved(values: &Value, findings: &mut Findings) -> Self {
                Self {
                    $($($field: <$type>::from_resolved(values.get($name), findings),)?)*
                    $($other: Default::default(),)*
                }
            }
        }
    };
}

keys! {
    /// Not `Debug`: a kubeconfig holds credentials.
    #[derive(Clone, Default)]
    pub struct Config {
        /// From `enableServerSideApply` and `upsertExistingObjects`.
        pub apply_mode: ApplyMode,
        /// Whether a key that names the cluster or directory is not known yet. Its field is then
        /// `None`, which must not be taken for the ambient kubeconfig.
        pub is_target_unknown: bool,
        /// Whether `kubeconfig` is the value of `$KUBECONFIG`, which the SDKs copy into an explicit provider by themselves.
        pub has_ambient_kubeconfig: bool,
        /// Whether the program has marked `context` as a secret.
        pub has_secret_context: bool,
        /// Whether the program's SDK expects the objects of an invoke without their null fields.
        pub invokes_omit_nulls: bool,
        /// `PULUMI_K8S_AWAIT_ALL`
        pub await_all: bool,
        /// `PULUMI_K8S_KUSTOMIZE_HELM`
        pub kustomize_helm: bool,
        /// `PULUMI_KUBERNETES_MANAGED_BY_LABEL`, or `pulumi`
        pub managed_by: String,
        /// `PULUMI_K8S_ACCEPT_CLUSTER`
        pub accepted_cluster: Option<String>,
    }

    KUBECONFIG(kubeconfig): Option<String> =
        key("kubeconfig", "A kubeconfig's text, its path, or a list of paths as in `KUBECONFIG`.").names_target();
    CONTEXT(context): Option<String> =
        key("context", "The kubeconfig context to use instead of the current one.").names_target();
    CLUSTER(cluster): Option<String> =
        key("cluster", "The kubeconfig cluster to use instead of the context's.").names_target();
    NAMESPACE(namespace): Option<String> =
        key("namespace", "The namespace of objects that name none. By default the context's, else `default`.");
    CLUSTER_IDENTIFIER(cluster_identifier): Option<String> = key(
        "clusterIdentifier",
        "Names the cluster. While it stays the same no config change replaces resources, and a new value replaces all.",
    );
    ENABLE_SERVER_SIDE_APPLY: bool =
        key("enableServerSideApply", "Use server-side apply, the default. With false, use client-side apply.")
            .variable("PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY");
    UPSERT_EXISTING_OBJECTS: bool =
        key("upsertExistingObjects", "Let a create take over an object that exists. Needs server-side apply. The default for SDKs before 4.29.")
            .variable("PULUMI_K8S_UPSERT_EXISTING_OBJECTS");
    ENABLE_PATCH_FORCE(patch_force): bool =
        key("enablePatchForce", "Take over conflicting fields on every apply.")
            .variable("PULUMI_K8S_ENABLE_PATCH_FORCE");
    ENABLE_CONFIG_MAP_MUTABLE(config_map_mutable): bool =
        key("enableConfigMapMutable", "Update a ConfigMap's data in place instead of replacing it.")
            .variable("PULUMI_K8S_ENABLE_CONFIGMAP_MUTABLE");
    ENABLE_SECRET_MUTABLE(secret_mutable): bool =
        key("enableSecretMutable", "Update a Secret's data in place instead of replacing it.")
            .variable("PULUMI_K8S_ENABLE_SECRET_MUTABLE");
    DELETE_UNREACHABLE(delete_unreachable): bool = key(
        "deleteUnreachable",
        "On refresh and delete, drop resources from the state if no connection to the cluster can be made.",
    )
    .variable("PULUMI_K8S_DELETE_UNREACHABLE");
    SKIP_UPDATE_UNREACHABLE(skip_update_unreachable): bool = key(
        "skipUpdateUnreachable",
        "Leave existing resources as they are in the state if no connection to the cluster can be made.",
    )
    .variable("PULUMI_K8S_SKIP_UPDATE_UNREACHABLE");
    RENDER_YAML_TO_DIRECTORY(render_directory): Option<String> =
        key("renderYamlToDirectory", "Write objects to YAML files in this folder instead of to a cluster.")
            .names_target();
    ALWAYS_RENDER(always_render): bool =
        key("alwaysRender", "With `renderYamlToDirectory`, write every file on every update.");
    SUPPRESS_DEPRECATION_WARNINGS(suppress_deprecation_warnings): bool =
        key("suppressDeprecationWarnings", "Do not warn about deprecated API versions.")
            .variable("PULUMI_K8S_SUPPRESS_DEPRECATION_WARNINGS");
    SUPPRESS_HELM_HOOK_WARNINGS(suppress_helm_hook_warnings): bool =
        key("suppressHelmHookWarnings", "Do not warn about Helm hooks that are applied as ordinary objects.")
            .variable("PULUMI_K8S_SUPPRESS_HELM_HOOK_WARNINGS");
    // Strict mode is there to catch a provider that nobody configured, so the stack decides it.
    STRICT_MODE(strict_mode): bool =
        key("strictMode", "Refuse default providers, and providers without `kubeconfig` and `context`.").inherited();
    REJECT_UNKNOWN_RESOURCES(reject_unknown_fields): bool =
        key("rejectUnknownResources", "Fail, instead of warning, on a field that the server does not know.");
    ENABLE_REPLACE_CRD: bool =
        key("enableReplaceCRD", "Obsolete: a CRD is always updated in place. Setting it draws a warning.");
    KUBE_CLIENT_SETTINGS(client): ClientSettings =
        key("kubeClientSettings", "Limits on requests to the API server.");
    HELM_RELEASE_SETTINGS(helm): HelmSettings =
        key("helmReleaseSettings", "Where Helm keeps releases, plugins and repositories.");
    AWAIT_RULES(await_rules): Rules =
        key(Rules::CONFIG_KEY, "Options for every object that matches a pattern.").not_in_go();
    RUN_HELM_HOOKS(run_helm_hooks): bool =
        key("runHelmHooks", "Run the install and upgrade hooks of a `helm.sh/v4` Chart.").not_in_go();
    COMPACT_STATE(compact_state): bool =
        key("compactState", "Keep a CRD's schemas in the state once, and compress them and `managedFields`.")
            .variable("PULUMI_K8S_COMPACT_STATE")
            .not_in_go();
    TARGET_KUBERNETES_VERSION(target_version): Option<TargetVersion> = key(
        "targetKubernetesVersion",
        "A version such as `1.34`. A preview fails for an object or a chart that uses an API which that version no longer serves.",
    )
    .variable("PULUMI_K8S_TARGET_KUBERNETES_VERSION")
    .not_in_go();
    HELM_PATH(helm_path): Option<String> =
        key("helmPath", "The Helm program. By default `helm` on `PATH`, or else beside the plugin.")
            .variable("PULUMI_K8S_HELM_PATH")
            .not_in_go();
    KUSTOMIZE_PATH(kustomize_path): Option<String> =
        key("kustomizePath", "The kustomize program. By default `kustomize` on `PATH`, or else beside the plugin.")
            .variable("PULUMI_K8S_KUSTOMIZE_PATH")
            .not_in_go();
}

keys! {
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct ClientSettings {}

    QPS(qps): Option<f64> =
        key("qps", "The most requests a second. By default only the server's own limits apply.")
            .variable("PULUMI_K8S_CLIENT_QPS");
    BURST(burst): Option<u32> =
        key("burst", "How many requests may go at once before `qps` applies. Default 120.")
            .variable("PULUMI_K8S_CLIENT_BURST");
    TIMEOUT(timeout): Option<Duration> =
        key("timeout", "Seconds until a request, other than a watch, is given up and retried. Default 32.")
            .variable("PULUMI_K8S_CLIENT_TIMEOUT");
}

keys! {
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct HelmSettings {}

    DRIVER(driver): Option<String> =
        key("driver", "Where release records are stored: `secret` (the default), `configmap` or `sql`.")
            .variable("PULUMI_K8S_HELM_DRIVER");
    PLUGINS_PATH(plugins_path): Option<String> =
        key("pluginsPath", "The folder of Helm's plugins.").variable("PULUMI_K8S_HELM_PLUGINS_PATH");
    REGISTRY_CONFIG_PATH(registry_config_path): Option<String> =
        key("registryConfigPath", "The file of OCI registry logins.")
            .variable("PULUMI_K8S_HELM_REGISTRY_CONFIG_PATH");
    REPOSITORY_CONFIG_PATH(repository_config_path): Option<String> =
        key("repositoryConfigPath", "The file of repository names and URLs.")
            .variable("PULUMI_K8S_HELM_REPOSITORY_CONFIG_PATH");
    REPOSITORY_CACHE(repository_cache): Option<String> =
        key("repositoryCache", "The folder of cached repository indexes.")
            .variable("PULUMI_K8S_HELM_REPOSITORY_CACHE");
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ApplyMode {
    #[default]
    ServerSide,
    /// Server-side apply, in which a create takes over an object that exists.
    Upsert,
    ClientSide,
}
