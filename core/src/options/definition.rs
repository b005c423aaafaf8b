//! The options. Each is one entry here, from which come its field in [`Options`], its parsing, its
//! default, its entry in the package schema and its row in the docs.

use std::collections::BTreeMap;
use std::time::Duration;

use super::value::{OptionType, Setting, Type};
use crate::expression::Expression;

/// The resource input that holds options.
pub const INPUT: &str = "pulumiOptions";

pub const ANNOTATION_PREFIX: &str = "pulumi.com/";

#[derive(Clone, Copy, Debug)]
pub struct Definition {
    /// The key in `pulumiOptions` and in a rule. The annotation is `pulumi.com/<name>`.
    pub name: &'static str,
    pub value_type: Type,
    /// What holds when the option is not set, in words.
    pub default: &'static str,
    pub description: &'static str,
    /// Whether the Go plugin knows the annotation too.
    pub known_to_go: bool,
}

impl Definition {
    pub fn named(name: &str) -> Option<Self> {
        DEFINITIONS.iter().find(|definition| definition.name == name).copied()
    }

    /// The key of the annotation that sets this option.
    pub fn annotation(self) -> String {
        format!("{ANNOTATION_PREFIX}{}", self.name)
    }
}

/// Declares [`Options`], a constant such as `Options::SKIP_AWAIT` for each option, and [`DEFINITIONS`].
///
/// The docs show a default as it is written, or as the words after `=>`. `unset_if` names a valid
/// value that hides weaker sources as any other does, and then gives the default.
macro_rules! options {
    ($(
        $constant:ident($field:ident): $type:ty {
            name: $name:literal,
            default: $default:expr $(=> $words:literal)?,
            $(unset_if: $unset:expr,)?
            description: $description:literal,
            known_to_go: $known_to_go:literal,
        }
    )*) => {
        /// The options in force for one object.
        #[derive(Clone, Debug)]
        pub struct Options {
            $(#[doc = $description] pub $field: $type,)*
            /// `PULUMI_K8S_AWAIT_ALL`: wait for custom resources too.
            pub await_all: bool,
            /// For an object of a Release: what `helm --wait` passes is ready, unless an option asks for more.
            pub uses_helm_readiness: bool,
        }

        impl Options {
            $(pub const $constant: Definition = Definition {
                name: $name,
                value_type: <$type>::TYPE,
                default: [$($words,)? stringify!($default)][0],
                description: $description,
                known_to_go: $known_to_go,
            };)*

            pub(super) fn from_settings(settings: &BTreeMap<&str, Setting>) -> Self {
                Self {
                    $($field: settings
                        .get($name)
                        .and_then(<$type>::from_setting)
                        $(.filter(|value| *value != $unset))?
                        .unwrap_or($default),)*
                    await_all: false,
                    uses_helm_readiness: false,
                }
            }
        }

        /// Every option, in the order of the docs.
        pub const DEFINITIONS: &[Definition] = &[$(Options::$constant),*];
    };
}

options! {
    SKIP_AWAIT(skip_await): bool {
        name: "skipAwait",
        default: false,
        description: "Do not wait for the object to be ready. Beats `waitFor`. A Namespace, Pod, Job or workload is \
                      not waited for when it is deleted either.",
        known_to_go: true,
    }
    TIMEOUT_SECONDS(timeout): Option<Duration> {
        name: "timeoutSeconds",
        default: None => "600",
        unset_if: Some(Duration::ZERO),
        description: "How long a create, update or delete may take, retries and waiting together. The resource \
                      option `customTimeouts` beats it.",
        known_to_go: true,
    }
    WAIT_FOR(wait_for): Vec<Expression> {
        name: "waitFor",
        default: Vec::new() => "the kind's own rule",
        description: "What to wait for: `condition=...`, `jsonpath=...`, `cel=...`, `ready`, `endpoints`, \
                      `reachable` or `containersReady`. All in a list must hold.",
        known_to_go: true,
    }
    FAIL_WHEN(fail_when): Vec<Expression> {
        name: "failWhen",
        default: Vec::new() => "none",
        description: "Expressions, any of which ends the wait as a failure.",
        known_to_go: false,
    }
    STABLE_SECONDS(stable): Duration {
        name: "stableSeconds",
        default: Duration::ZERO => "0",
        description: "How long the object must stay ready before the wait ends.",
        known_to_go: false,
    }
    FAIL_FAST(fail_fast): bool {
        name: "failFast",
        default: true,
        description: "End the wait at once on a failure that cannot heal, such as a failed Job. With false, wait \
                      until the timeout.",
        known_to_go: false,
    }
    GRACE_SECONDS(grace): Option<Duration> {
        name: "graceSeconds",
        default: None => "unset",
        description: "End the wait once a failure that could heal, such as a crash loop, has lasted this long.",
        known_to_go: false,
    }
    PATCH_FORCE(patch_force): bool {
        name: "patchForce",
        default: false,
        description: "Take over fields that another field manager owns, instead of failing with a conflict.",
        known_to_go: true,
    }
    PATCH_FIELD_MANAGER(field_manager): Option<String> {
        name: "patchFieldManager",
        default: None => "a name of the resource's own",
        description: "The field manager for server-side apply. Removing the option keeps the last name.",
        known_to_go: true,
    }
    DELETION_PROPAGATION_POLICY(propagation): Propagation {
        name: "deletionPropagationPolicy",
        default: Propagation::Foreground => "foreground, but background for a ConfigMap, a Service and the like",
        description: "Whether the object's dependents are deleted before it, after it or not at all.",
        known_to_go: true,
    }
    REPLACE_UNREADY(replace_unready): bool {
        name: "replaceUnready",
        default: false,
        description: "Replace a Job on the next update unless it has completed.",
        known_to_go: true,
    }
    REPAIR_DRIFT(repair_drift): Option<bool> {
        name: "repairDrift",
        default: None => "unset",
        description: "In a Release, after a refresh: unset, the next update puts back a deleted object and what \
                      kubectl has changed. With true, also what other field managers have changed. With false, \
                      drift is only named.",
        known_to_go: false,
    }
    RESTART_CONSUMERS(restart_consumers): bool {
        name: "restartConsumers",
        default: false,
        description: "Update a ConfigMap or Secret in place, restart the workloads in its namespace that use it, \
                      and wait for them.",
        known_to_go: false,
    }
    ROLLBACK_ON_FAILURE(rollback_on_failure): bool {
        name: "rollbackOnFailure",
        default: false,
        description: "When an update of a Deployment, StatefulSet or DaemonSet does not become ready, put back the \
                      last inputs that were, wait for them, and still fail.",
        known_to_go: false,
    }
    UPGRADE_CRDS(upgrade_crds): bool {
        name: "upgradeCrds",
        default: false,
        description: "On a Release: apply the chart's `crds/` folder before each install or upgrade, also where the \
                      CRDs exist. No CRD is deleted.",
        known_to_go: false,
    }
    RUN_HELM_TESTS(run_helm_tests): bool {
        name: "runHelmTests",
        default: false,
        description: "On a Release: after the wait, run the chart's tests, as `helm test` does. A failed test fails \
                      the revision.",
        known_to_go: false,
    }
    GUARD_DATA(guard_data): Guard {
        name: "guardData",
        default: Guard::Unset => "unset",
        description: "Unset, only data that the program asks to lose is deleted: a replacement that would lose data \
                      fails, and a side effect leaves the data. With true, what the program asks for fails too. \
                      With false, nothing is guarded.",
        known_to_go: false,
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::from_settings(&BTreeMap::new())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Propagation {
    Foreground,
    Background,
    Orphan,
}

impl OptionType for Propagation {
    const TYPE: Type = Type::Choice(&["foreground", "background", "orphan"]);

    fn from_setting(setting: &Setting) -> Option<Self> {
        let Setting::Choice(index) = setting else { return None };
        [Self::Foreground, Self::Background, Self::Orphan].get(*index).copied()
    }
}

/// The value of `guardData`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guard {
    Unset,
    On,
    Off,
}

impl OptionType for Guard {
    const TYPE: Type = Type::Boolean;

    fn from_setting(setting: &Setting) -> Option<Self> {
        bool::from_setting(setting).map(|is_on| if is_on { Self::On } else { Self::Off })
    }
}
