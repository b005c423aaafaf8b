//! What a workload needs in order to start, and to keep working until it is deleted.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use super::fields::{CRD, SERVICE, string, strings};
use super::graph::Graph;
use super::outline::Pod;
use super::rbac::{Account, Grants, account_of};
use super::set::ObjectSet;

/// The workloads that mount something which is not in the set, and the custom resources and Jobs
/// that seem to produce it.
pub(super) struct Produced {
    pub workloads: Vec<usize>,
    pub producers: Vec<usize>,
}

pub(super) fn add<'a>(
    set: &ObjectSet<'a>,
    grants: &Grants<'a>,
    graph: &mut Graph,
) -> Vec<Produced> {
    let mut shared = Shared::new(set, grants, graph);
    let mut absent: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &workload in &set.workloads {
        let namespace = set.namespace(workload);
        let mut needs = vec![shared.account(account_of(set, workload), graph)];
        for (kind, name) in set.pod(workload).required.iter().map(|it| (it.0, &*it.1)) {
            match set.find(("", kind), namespace, name) {
                // A claim may stay unbound until its pod exists.
                Some(input)
                    if kind == "PersistentVolumeClaim" || set.members[input].has_own_wait =>
                {
                    graph.add_possible(workload, input)
                }
                Some(input) => needs.push(input),
                None => absent.entry((namespace, name)).or_default().push(workload),
            }
        }
        graph.infer_each(&[workload], &needs);
        // A workload may not get ready until the Services that its command line names can answer.
        for service in named_services(set, workload) {
            let service = shared.service(service, graph);
            graph.add_possible(workload, service);
        }
    }

    let name_index = LazyCell::new(|| NameIndex::new(set));
    let produced = |((namespace, name), mut workloads): (_, Vec<_>)| {
        workloads.dedup();
        let producers = Vec::from_iter(name_index.producers(namespace, name));
        let junction = graph.junction(producers.iter().copied());
        workloads.iter().for_each(|workload| graph.add_possible(*workload, junction));
        Produced { workloads, producers }
    };
    absent.into_iter().map(produced).collect()
}

/// What many workloads may have in common, as junctions that are each made once.
struct Shared<'s, 'a> {
    set: &'s ObjectSet<'a>,
    grants: &'s Grants<'a>,
    /// The CRDs of each API group.
    groups: HashMap<&'a str, usize>,
    accounts: HashMap<Account<'a>, usize>,
    roles: HashMap<usize, usize>,
    services: HashMap<usize, usize>,
}

impl<'s, 'a> Shared<'s, 'a> {
    fn new(set: &'s ObjectSet<'a>, grants: &'s Grants<'a>, graph: &mut Graph) -> Self {
        let mut crds: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &crd in set.of_kind(CRD) {
            crds.entry(string(&set.fields(crd)["spec"]["group"])).or_default().push(crd);
        }
        let groups = crds.into_iter().map(|(group, crds)| (group, junction(set, crds, graph)));
        let (accounts, roles, services) = Default::default();
        Self { set, grants, groups: groups.collect(), accounts, roles, services }
    }

    /// A service account, with its bindings and their roles.
    fn account(&mut self, account: Account<'a>, graph: &mut Graph) -> usize {
        let Self { set, grants, groups, accounts, roles, .. } = self;
        *accounts.entry(account).or_insert_with(|| {
            let mut needs = Vec::from_iter(set.find(("", "ServiceAccount"), account.0, account.1));
            for grant in grants.to(account) {
                needs.push(grant.binding);
                let Some(role) = grant.role else { continue };
                needs.push(*roles.entry(role).or_insert_with(|| {
                    // A controller exits when a kind that it watches is missing.
                    let watched = grants.rules(set, role).flat_map(|it| strings(&it["apiGroups"]));
                    let crds = watched.filter_map(|group| groups.get(group));
                    junction(set, grants.roles(role).iter().chain(crds).copied(), graph)
                }));
            }
            junction(set, needs, graph)
        })
    }

    /// A Service, with the workloads behind it.
    fn service(&mut self, service: usize, graph: &mut Graph) -> usize {
        let parts = || self.set.selected_workloads(service).into_iter().chain([service]);
        *self.services.entry(service).or_insert_with(|| graph.junction(parts()))
    }
}

/// An object with a wait of its own may be waiting for a workload, so no workload waits for it.
fn junction(
    set: &ObjectSet<'_>,
    needs: impl IntoIterator<Item = usize>,
    graph: &mut Graph,
) -> usize {
    let junction = graph.junction([]);
    for need in BTreeSet::from_iter(needs) {
        match !graph.is_junction(need) && set.members[need].has_own_wait {
            true => graph.add_possible(junction, need),
            false => graph.declare(junction, need),
        }
    }
    junction
}

fn named_services(set: &ObjectSet<'_>, workload: usize) -> impl Iterator<Item = usize> {
    command_words(set.pod(workload)).filter_map(move |word| {
        let mut labels = word.split('.');
        let name = labels.next().unwrap_or_default();
        set.find(SERVICE, labels.next().unwrap_or(set.namespace(workload)), name)
    })
}

/// The words of a pod's commands, arguments and variables that could be names of objects.
fn command_words(pod: &Pod) -> impl Iterator<Item = &str> {
    let texts = pod.commands.iter();
    texts.flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '.'))
}

/// How many references are followed from what produces one Secret. A resource that lists all others
/// would otherwise make every workload need them all.
const MOST_INDIRECT: usize = 16;

/// The custom resources and Jobs of a set, by their namespace and the names that appear in them.
#[derive(Default)]
struct NameIndex<'a> {
    named: HashMap<(&'a str, &'a str), Vec<usize>>,
    mentioning: HashMap<(&'a str, &'a str), Vec<usize>>,
    /// For each custom resource, the names of others that appear in it.
    references: HashMap<usize, BTreeSet<&'a str>>,
}

impl<'a> NameIndex<'a> {
    fn new(set: &ObjectSet<'a>) -> Self {
        let mut name_index = Self::default();
        let custom = set.indexes().filter(|member| set.is_custom(set.kind(*member)));
        let names: HashSet<_> = custom.map(|member| set.name(member)).collect();
        for member in set.indexes() {
            let namespace = set.namespace(member);
            let mut words = Vec::new();
            if set.is_custom(set.kind(member)) {
                name_index.named.entry((namespace, set.name(member))).or_default().push(member);
                words.extend(set.object(member).mentions.iter().map(|word| &**word));
                let references = words.iter().copied().filter(|word| names.contains(word));
                name_index.references.insert(member, references.collect());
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
    fn producers(&self, namespace: &str, name: &str) -> BTreeSet<usize> {
        let look_up = |index: &HashMap<(&str, &str), Vec<usize>>, name: &str| -> Vec<usize> {
            let found = [namespace, ""].map(|namespace| index.get(&(namespace, name)));
            found.into_iter().flatten().flatten().copied().collect()
        };
        let stems = name.match_indices('-').map(|(end, _)| &name[..end]).chain([name]);
        let mut direct = look_up(&self.mentioning, name);
        direct.extend(stems.flat_map(|stem| look_up(&self.named, stem)));
        let mut found = BTreeSet::from_iter(direct);
        let (mut pending, most) = (VecDeque::from_iter(found.clone()), found.len() + MOST_INDIRECT);
        while let Some(producer) = pending.pop_front() {
            let names = self.references.get(&producer).into_iter().flatten().take(MOST_INDIRECT);
            for other in names.flat_map(|name| look_up(&self.named, name)) {
                if found.len() < most && found.insert(other) {
                    pending.push_back(other);
                }
            }
        }
        found
    }
}
