//! The objects of a set, indexed by kind, name and pod label.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::LazyLock;

use super::Member;
use super::fields::{CLUSTER_ROLE, CRD, GroupKind, NAMESPACE, string};
use super::outline::{Outline, Pod};
use k8s::kinds;
use k8s::object::{Json, text};

pub(super) struct ObjectSet<'a> {
    pub members: &'a [Member<'a>],
    pub workloads: Vec<usize>,
    pub by_kind: BTreeMap<GroupKind<'a>, Vec<usize>>,
    /// The namespace is empty where there is none.
    by_identity: HashMap<(GroupKind<'a>, &'a str, &'a str), usize>,
    /// Namespaces and ClusterRoles, on which charts often write a namespace all the same.
    by_name: HashMap<(GroupKind<'a>, &'a str), usize>,
    crds: HashMap<GroupKind<'a>, usize>,
    /// Workloads by namespace and one label of their pods.
    by_pod_label: HashMap<(&'a str, &'a str, &'a str), Vec<usize>>,
}

impl<'a> ObjectSet<'a> {
    pub fn new(members: &'a [Member<'a>]) -> Self {
        let mut set = Self {
            members,
            workloads: Vec::new(),
            by_kind: BTreeMap::new(),
            by_identity: HashMap::with_capacity(members.len()),
            by_name: HashMap::new(),
            crds: HashMap::new(),
            by_pod_label: HashMap::new(),
        };
        for (index, Member { object, .. }) in members.iter().enumerate() {
            let (kind, namespace, name) = (set.kind(index), set.namespace(index), set.name(index));
            set.by_kind.entry(kind).or_default().push(index);
            set.by_identity.insert((kind, namespace, name), index);
            if matches!(kind, NAMESPACE | CLUSTER_ROLE) {
                set.by_name.insert((kind, name), index);
            }
            if kind == CRD {
                let spec = &object.fields["spec"];
                set.crds.insert((string(&spec["group"]), string(&spec["names"]["kind"])), index);
            }
            if let Some(pod) = &object.pod {
                set.workloads.push(index);
                for (key, value) in pod.labels.pairs() {
                    set.by_pod_label.entry((namespace, key, value)).or_default().push(index);
                }
            }
        }
        set
    }

    pub fn indexes(&self) -> Range<usize> {
        0..self.members.len()
    }

    pub fn object(&self, member: usize) -> &'a Outline {
        self.members[member].object
    }

    /// See [`Outline::fields`].
    pub fn fields(&self, member: usize) -> &'a Json {
        &self.object(member).fields
    }

    pub fn kind(&self, member: usize) -> GroupKind<'a> {
        self.object(member).kind()
    }

    pub fn namespace(&self, member: usize) -> &'a str {
        &self.object(member).namespace
    }

    pub fn name(&self, member: usize) -> &'a str {
        &self.object(member).name
    }

    pub fn describe(&self, member: usize) -> String {
        self.object(member).object_ref().map(|object| object.to_string()).unwrap_or_default()
    }

    pub fn of_kind(&self, kind: GroupKind<'a>) -> &[usize] {
        self.by_kind.get(&kind).map_or(&[], Vec::as_slice)
    }

    /// An object without a namespace matches any, since the provider's default is not known here.
    pub fn find(&self, kind: GroupKind<'_>, namespace: &str, name: &str) -> Option<usize> {
        let get = |namespace| self.by_identity.get(&(kind, namespace, name)).copied();
        get(namespace).or_else(|| get(""))
    }

    /// For a Namespace or a ClusterRole.
    pub fn find_cluster_wide(&self, kind: GroupKind<'_>, name: &str) -> Option<usize> {
        self.by_name.get(&(kind, name)).copied()
    }

    pub fn crd_of(&self, kind: GroupKind<'_>) -> Option<usize> {
        self.crds.get(&kind).copied()
    }

    pub fn is_custom(&self, kind: GroupKind<'_>) -> bool {
        self.crd_of(kind).is_some() || !kinds::is_built_in_group(kind.0)
    }

    /// The kind's name in RBAC and webhook rules. Without its CRD this is the usual English plural.
    pub fn plural(&self, kind: GroupKind<'_>) -> String {
        let declared = self.crd_of(kind).map(|crd| &self.fields(crd)["spec"]["names"]["plural"]);
        if let Some(plural) = declared.and_then(text) {
            return plural.into();
        }
        let singular = kind.1.to_lowercase();
        match singular.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if singular == "endpoints" => singular,
            _ if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => {
                singular + "es"
            }
            _ => singular + "s",
        }
    }

    /// The workloads whose pods a Service selects.
    pub fn selected_workloads(&self, service: usize) -> Vec<usize> {
        let selector = &self.object(service).selector;
        let with_label = |(key, value)| {
            let get = |namespace| self.by_pod_label.get(&(namespace, key, value));
            get(self.namespace(service)).or_else(|| get("")).map_or(&[][..], Vec::as_slice)
        };
        let fewest = selector.pairs().map(with_label).min_by_key(|workloads| workloads.len());
        let is_selected = |workload: &usize| {
            let labels = &self.pod(*workload).labels;
            selector.pairs().all(|(key, value)| labels.get(key) == Some(value))
        };
        fewest.unwrap_or_default().iter().copied().filter(is_selected).collect()
    }

    /// A workload's pod template, and an empty one for any other object.
    pub fn pod(&self, member: usize) -> &'a Pod {
        static EMPTY: LazyLock<Pod> = LazyLock::new(Pod::default);
        self.object(member).pod.as_deref().unwrap_or(&EMPTY)
    }

    pub fn is_job(&self, member: usize) -> bool {
        self.kind(member) == ("batch", "Job")
    }
}
