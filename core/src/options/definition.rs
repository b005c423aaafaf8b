//! The one definition of the options. The parser, the package schema and the docs all come from it.

/// What an option's value may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Boolean,
    /// A whole number of seconds, zero or more.
    Seconds,
    Text,
    /// One of these words, in any case.
    Choice(&'static [&'static str]),
    /// One expression or a list of them.
    Expressions,
}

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

pub const DEFINITIONS: &[Definition] = &[
    Definition {
        name: "skipAwait",
        value_type: Type::Boolean,
        default: "false",
        description: "Do not wait for the object to be ready. Beats `waitFor`. A Namespace, Pod, Job or workload is \
                      not waited for when it is deleted either.",
        known_to_go: true,
    },
    Definition {
        name: "timeoutSeconds",
        value_type: Type::Seconds,
        default: "600",
        description: "How long a create, update or delete may take, retries and waiting together. The resource \
                      option `customTimeouts` beats it.",
        known_to_go: true,
    },
    Definition {
        name: "waitFor",
        value_type: Type::Expressions,
        default: "the kind's own rule",
        description: "What to wait for: `condition=...`, `jsonpath=...`, `cel=...`, `ready`, `endpoints`, \
                      `reachable` or `containersReady`. All in a list must hold.",
        known_to_go: true,
    },
    Definition {
        name: "failWhen",
        value_type: Type::Expressions,
        default: "none",
        description: "Expressions, any of which ends the wait as a failure.",
        known_to_go: false,
    },
    Definition {
        name: "stableSeconds",
        value_type: Type::Seconds,
        default: "0",
        description: "How long the object must stay ready before the wait ends.",
        known_to_go: false,
    },
    Definition {
        name: "failFast",
        value_type: Type::Boolean,
        default: "true",
        description: "End the wait at once on a failure that cannot heal, such as a failed Job. With false, wait \
                      until the timeout.",
        known_to_go: false,
    },
    Definition {
        name: "graceSeconds",
        value_type: Type::Seconds,
        default: "unset",
        description: "End the wait once a failure that could heal, such as a crash loop, has lasted this long.",
        known_to_go: false,
    },
    Definition {
        name: "patchForce",
        value_type: Type::Boolean,
        default: "false",
        description: "Take over fields that another field manager owns, instead of failing with a conflict.",
        known_to_go: true,
    },
    Definition {
        name: "patchFieldManager",
        value_type: Type::Text,
        default: "a name of the resource's own",
        description: "The field manager for server-side apply. Removing the option keeps the last name.",
        known_to_go: true,
    },
    Definition {
        name: "deletionPropagationPolicy",
        value_type: Type::Choice(&["foreground", "background", "orphan"]),
        default: "foreground",
        description: "Whether the object's dependents are deleted before it, after it or not at all.",
        known_to_go: true,
    },
    Definition {
        name: "replaceUnready",
        value_type: Type::Boolean,
        default: "false",
        description: "Replace a Job on the next update unless it has completed.",
        known_to_go: true,
    },
];
