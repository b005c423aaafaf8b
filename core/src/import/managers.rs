//! Tells people's tools from controllers, by the names of an object's field managers.

use k8s::managed_fields::{entries, is_helm_program, is_kubectl, is_on_main_resource, manager};
use k8s::object::Json;

/// The components of Kubernetes itself. k3s runs all of them in one program.
const KUBERNETES: [&str; 7] = [
    "cloud-controller-manager",
    "clusterrole-aggregation-controller",
    "k3s",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
];

/// The commands of kubectl that create an object, or that apply a whole manifest to it.
const CREATING_COMMANDS: [&str; 5] = [
    "kubectl-autoscale",
    "kubectl-client-side-apply",
    "kubectl-create",
    "kubectl-expose",
    "kubectl-run",
];

pub fn is_kubernetes(name: &str) -> bool {
    KUBERNETES.contains(&name)
}

/// Whether this manager writes what a person has told it to. The server gives the last two names to
/// fields whose writer it no longer knows.
///
/// This must hold for every manager whose fields a resource takes over after an import, because its
/// first update removes those that the program lacks.
pub fn is_persons_tool(name: &str) -> bool {
    let others = ["k9s", "oc", "Terraform", "ancient-changes", "before-first-apply"];
    is_kubectl(name)
        || is_helm_program(name)
        || name.starts_with("pulumi")
        || others.contains(&name)
}

/// Whether the name is that of a controller. A manager's name is by default that of its program, and
/// the program of most operators is called `manager`.
pub fn is_controller(name: &str) -> bool {
    let words = ["cert-manager", "controller", "operator"];
    name == "manager" || name == "pilot-discovery" || words.iter().any(|word| name.contains(word))
}

/// The field manager that has made the object, as far as `managedFields` shows: a command that creates
/// objects, or else the manager that owns most of the object's content.
pub fn creator(object: &Json) -> Option<&str> {
    let writers = || entries(object).iter().filter(|entry| is_on_main_resource(entry));
    let is_creating_command = |entry: &&Json| {
        CREATING_COMMANDS.contains(&manager(entry))
            || is_helm_program(manager(entry))
            || (manager(entry) == "kubectl" && entry["operation"] == "Apply")
    };
    let rank = |entry: &&Json| {
        let name = manager(entry);
        (count_content_fields(entry), is_persons_tool(name), !is_kubernetes(name))
    };
    writers().find(is_creating_command).or_else(|| writers().max_by_key(rank)).map(manager)
}

/// How many fields an entry owns outside `metadata` and `status`.
fn count_content_fields(entry: &Json) -> usize {
    fn count(fields: &Json) -> usize {
        1 + fields.as_object().into_iter().flat_map(|set| set.values()).map(count).sum::<usize>()
    }
    let top_fields = entry["fieldsV1"].as_object().into_iter().flatten();
    top_fields
        .filter(|(key, _)| !matches!(key.as_str(), "f:metadata" | "f:status"))
        .map(|(_, fields)| count(fields))
        .sum()
}
