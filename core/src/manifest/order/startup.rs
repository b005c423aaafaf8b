//! What a workload needs in order to start, and to keep working until it is deleted.

use std::collections::{BTreeSet, HashMap};

use super::graph::Graph;
use super::rbac::{Grants, service_account};
use super::set::{CRD, ObjectSet, SERVICE, string, strings};
use k8s::object::{Json, items, text};

/// Returns each workload with the custom resources that seem to produce what it mounts.
pub(super) fn add(
    set: &ObjectSet<'_>,
    grants: &Grants<'_>,
    graph: &mut Graph,
) -> Vec<(usize, usize)> {
    let mut crds: HashMap<_, Vec<_>> = HashMap::new();
    for &crd in set.of_kind(CRD) {
        crds.entry(string(&set.object(crd)["spec"]["group"])).or_default().push(crd);
    }
    let mut name_index = None;
    let mut producers = Vec::new();
    for &workload in &set.workloads {
        let (pod, namespace) = (set.pod(workload), set.namespace(workload));
        let mut needs = BTreeSet::new();
        needs.extend(set.find(("", "ServiceAccount"), namespace, service_account(pod)));
        for grant in grants.to(set, workload) {
            needs.insert(grant.binding);
            needs.extend(&grant.roles);
            // A controller exits when a kind that it watches is missing.
            let groups = grant.rules(set).flat_map(|rule| strings(&rule["apiGroups"]));
            needs.extend(groups.filter_map(|group| crds.get(group)).flatten());
        }
        for (kind, name) in required_references(pod) {
            match set.find(("", kind), namespace, name) {
                // A claim may stay unbound until its pod exists.
                Some(claim) if kind == "PersistentVolumeClaim" => {
                    graph.add_possible(workload, claim)
                }
                Some(input) => drop(needs.insert(input)),
                None => {
                    let name_index = name_index.get_or_insert_with(|| NameIndex::new(set));
                    let found = name_index.producers(set, namespace, name);
                    producers.extend(found.into_iter().map(|producer| (workload, producer)));
                }
            }
        }
        for need in needs {
            if set.members[need].has_own_wait {
                graph.add_possible(workload, need);
            } else {
                graph.infer(&[workload], &[need]);
            }
        }
        add_possible_services(set, workload, graph);
    }
    producers.iter().for_each(|(workload, producer)| graph.add_possible(*workload, *producer));
    producers.retain(|(_, producer)| !set.is_job(*producer));
    producers
}

/// A workload may not get ready until the Services that its command line names can answer.
fn add_possible_services(set: &ObjectSet<'_>, workload: usize, graph: &mut Graph) {
    for word in command_words(set.pod(workload)) {
        let mut labels = word.split('.');
        let name = labels.next().unwrap_or_default();
        let namespace = labels.next().unwrap_or(set.namespace(workload));
        if let Some(service) = set.find(SERVICE, namespace, name) {
            graph.add_possible(workload, service);
            set.selected_workloads(service)
                .into_iter()
                .for_each(|server| graph.add_possible(workload, server));
        }
    }
}

/// The kind and name of each object without which the kubelet won't start the pod.
fn required_references(pod: &Json) -> Vec<(&'static str, &str)> {
    let spec = &pod["spec"];
    let mut references = Vec::new();
    for volume in items(&spec["volumes"]) {
        references.push(("PersistentVolumeClaim", &volume["persistentVolumeClaim"]));
        for source in std::iter::once(volume).chain(items(&volume["projected"]["sources"])) {
            references.extend([("Secret", &source["secret"]), ("ConfigMap", &source["configMap"])]);
        }
    }
    for container in containers(pod) {
        for from in items(&container["envFrom"]) {
            references
                .extend([("Secret", &from["secretRef"]), ("ConfigMap", &from["configMapRef"])]);
        }
        for from in items(&container["env"]).iter().map(|variable| &variable["valueFrom"]) {
            references.push(("Secret", &from["secretKeyRef"]));
            references.push(("ConfigMap", &from["configMapKeyRef"]));
        }
    }
    references.extend(items(&spec["imagePullSecrets"]).iter().map(|secret| ("Secret", secret)));
    let required = references.into_iter().filter(|(_, reference)| reference["optional"] != true);
    required
        .filter_map(|(kind, reference)| {
            let mut names = ["name", "secretName", "claimName"].into_iter();
            Some((kind, names.find_map(|key| text(&reference[key]))?))
        })
        .collect()
}

fn containers(pod: &Json) -> impl Iterator<Item = &Json> {
    items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]))
}

/// The words of a pod's commands, arguments and variables that could be names of objects.
fn command_words(pod: &Json) -> impl Iterator<Item = &str> {
    let texts = containers(pod).flat_map(|container| {
        let values = items(&container["env"]).iter().map(|variable| string(&variable["value"]));
        strings(&container["command"]).chain(strings(&container["args"])).chain(values)
    });
    texts.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.'))
}

/// The custom resources and Jobs of a set, by their namespace and the names that appear in them.
struct NameIndex<'a> {
    named: HashMap<(&'a str, &'a str), Vec<usize>>,
    mentioning: HashMap<(&'a str, &'a str), Vec<usize>>,
}

impl<'a> NameIndex<'a> {
    fn new(set: &ObjectSet<'a>) -> Self {
        let mut name_index = Self { named: HashMap::new(), mentioning: HashMap::new() };
        for member in set.indexes() {
            let namespace = set.namespace(member);
            let mut words = Vec::new();
            if set.is_custom(set.kind(member)) {
                name_index.named.entry((namespace, set.name(member))).or_default().push(member);
                collect_names(&set.object(member)["spec"], &mut words);
            } else if set.is_job(member) {
                words.extend(command_words(set.pod(member)));
            }
            for word in words {
                name_index.mentioning.entry((namespace, word)).or_default().push(member);
            }
        }
        name_index
    }

    /// Those that mention `name` or are named like it (`db` for `db-password`), and those that they
    /// refer to in turn, as a Certificate does to its Issuer.
    fn producers(&self, set: &ObjectSet<'a>, namespace: &str, name: &str) -> BTreeSet<usize> {
        let look_up = |index: &HashMap<(&str, &str), Vec<usize>>, name: &str| -> Vec<usize> {
            let found = [namespace, ""].map(|namespace| index.get(&(namespace, name)));
            found.into_iter().flatten().flatten().copied().collect()
        };
        let stems = name.match_indices('-').map(|(end, _)| &name[..end]).chain([name]);
        let mut pending = look_up(&self.mentioning, name);
        pending.extend(stems.flat_map(|stem| look_up(&self.named, stem)));
        let mut found = BTreeSet::new();
        while let Some(producer) = pending.pop() {
            if found.insert(producer) && !set.is_job(producer) {
                let mut names = Vec::new();
                collect_names(&set.object(producer)["spec"], &mut names);
                pending.extend(names.into_iter().flat_map(|name| look_up(&self.named, name)));
            }
        }
        found
    }
}

/// Every text in a value that is short enough to be a name.
fn collect_names<'a>(value: &'a Json, names: &mut Vec<&'a str>) {
    match value {
        Json::String(text) if text.len() <= 253 => names.push(text),
        Json::Array(items) => items.iter().for_each(|item| collect_names(item, names)),
        Json::Object(fields) => fields.values().for_each(|field| collect_names(field, names)),
        _ => {}
    }
}
