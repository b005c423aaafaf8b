//! Works out the dependencies among a component's objects. An object *needs* another if that one
//! must be ready before it is written.
//!
//! *Declared* needs are certain: an object's Namespace, its CRD and what its annotations name.
//! The others are *inferred*, strongest first, and one is dropped if it would close a cycle or
//! hold back something that a workload may need in order to start. The cost, and the number of
//! dependencies, grow as the set does: see `crowds`.

mod admission;
mod crowds;
mod declared;
mod fields;
mod graph;
mod hooks;
mod operators;
mod outline;
mod rbac;
mod served;
mod set;
mod startup;

pub use graph::needs_first;
pub use outline::Outline;

use graph::Graph;
use served::Served;
use set::ObjectSet;

/// An object to be ordered.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub object: &'a Outline,
    pub stage: Stage,
    /// Whether the user's options make it wait, as `waitFor` does. That wait may depend on a workload,
    /// so a workload that refers to the object does not wait for it.
    pub has_own_wait: bool,
}

/// Helm hooks come before or after the rest of their chart, in order of their weight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Before(i64),
    Main,
    After(i64),
}

/// The order of a component's children. Every number is an index into the set.
#[derive(Debug)]
pub struct Plan {
    /// For each object, those that it depends on. Through them it has all that must be ready before it
    /// is written. There is no cycle.
    pub needs: Vec<Vec<usize>>,
    /// The order of the component's `resources` output, which programs index into.
    pub listing: Vec<usize>,
}

/// A declared need that can't be met.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct OrderError {
    pub member: usize,
    pub problem: String,
}

/// Orders a set whose objects are distinct, and have their namespaces.
pub fn plan(members: &[Member<'_>]) -> Result<Plan, OrderError> {
    let set = ObjectSet::new(members);
    let mut graph = Graph::new(members.len());
    declared::add_namespaces_and_crds(&set, &mut graph);
    declared::add_annotated(&set, &mut graph)?;
    let listing = declared::listing(&set, &graph)?;
    infer(&set, &mut graph);
    Ok(Plan { needs: crowds::dependencies(&set, &graph), listing })
}

/// What each object needs, in a set that an SDK will register itself. SDKs ignore annotations.
pub fn needs(objects: &[Outline]) -> Vec<Vec<usize>> {
    let member = |object| Member { object, stage: Stage::Main, has_own_wait: false };
    let members: Vec<_> = objects.iter().map(member).collect();
    let set = ObjectSet::new(&members);
    let mut graph = Graph::new(members.len());
    declared::add_namespaces_and_crds(&set, &mut graph);
    infer(&set, &mut graph);
    crowds::dependencies(&set, &graph)
}

fn infer(set: &ObjectSet<'_>, graph: &mut Graph) {
    rbac::add_roles(set, graph);
    let grants = rbac::Grants::new(set);
    let inputs = startup::add(set, &grants, graph);
    hooks::add(set, graph);
    let mut served = Served::default();
    admission::add(set, graph, &mut served);
    operators::add(set, &grants, graph, &mut served);
    // A workload that waits for a Secret takes up one of the engine's parallel operations, so the
    // object that produces the Secret goes first, unless it is for that workload to handle.
    for startup::Produced { workloads, mut producers } in inputs {
        producers.retain(|it| !set.is_job(*it) && !set.members[*it].has_own_wait);
        let (users, servers) = served.split_workloads(&workloads, &producers);
        graph.infer_each(&users, &producers);
        graph.infer_each(&servers, &served.not_served(&servers, &producers));
    }
}
