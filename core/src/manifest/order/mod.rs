//! Which objects of one set need which others.
//!
//! *Declared* needs are certain: an object's Namespace, its CRD and what its annotations name.
//! The others are *inferred*, strongest first, and one is dropped if it would close a cycle or
//! hold back something that a workload may need in order to start. The cost is linear in the size
//! of the set.

mod admission;
mod declared;
mod graph;
mod operators;
mod rbac;
mod set;
mod startup;

use graph::Graph;
use set::Set;

use crate::object::Json;

/// An object to be ordered.
#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub object: &'a Json,
    pub stage: Stage,
    /// It waits for a condition of the user's choosing, which a workload may have to bring about.
    pub has_own_wait: bool,
}

/// Helm hooks come before or after the rest of their chart, lightest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Before(i64),
    Main,
    After(i64),
}

/// The order of a component's children. Every number is an index into the set.
#[derive(Debug)]
pub struct Plan {
    /// For each object, those that must be ready before it is written. There is no cycle.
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
    let set = Set::new(members);
    let mut graph = Graph::new(members.len());
    declared::add_containers(&set, &mut graph);
    declared::add_annotated(&set, &mut graph)?;
    let listing = declared::listing(&set, &graph)?;
    infer(&set, &mut graph);
    Ok(Plan { needs: graph.into_needs(), listing })
}

/// What each object needs, in a set that an SDK will register itself. SDKs ignore annotations.
pub fn needs(objects: &[&Json]) -> Vec<Vec<usize>> {
    let member = |object| Member { object, stage: Stage::Main, has_own_wait: false };
    let members: Vec<_> = objects.iter().copied().map(member).collect();
    let set = Set::new(&members);
    let mut graph = Graph::new(members.len());
    declared::add_containers(&set, &mut graph);
    infer(&set, &mut graph);
    graph.into_needs()
}

/// The author's order, except that what an object needs is moved ahead of it.
pub fn needs_first(needs: &[Vec<usize>]) -> Vec<usize> {
    let mut order = Vec::with_capacity(needs.len());
    let mut seen = vec![false; needs.len()];
    let mut path = Vec::new();
    for root in 0..needs.len() {
        if !std::mem::replace(&mut seen[root], true) {
            path.push((root, needs[root].iter()));
        }
        while let Some((member, rest)) = path.last_mut() {
            match rest.find(|need| !seen[**need]) {
                Some(&need) => {
                    seen[need] = true;
                    path.push((need, needs[need].iter()));
                }
                None => {
                    order.push(*member);
                    path.pop();
                }
            }
        }
    }
    order
}

/// Whether an object runs pods as soon as it is written.
pub fn is_workload(object: &Json) -> bool {
    set::pod_template(object).is_some()
}

fn infer(set: &Set<'_>, graph: &mut Graph) {
    let grants = rbac::Grants::new(set);
    let producers = startup::add(set, &grants, graph);
    add_stages(set, graph);
    let mut served = admission::add(set, graph);
    served.extend(operators::add(set, &grants, graph));
    // A workload would hold a worker while it waits for a Secret, so the Secret's source goes first.
    for (workload, producer) in producers {
        if !served.contains(&(workload, producer)) && !set.members[producer].has_own_wait {
            graph.infer(&[workload], &[producer]);
        }
    }
}

fn add_stages(set: &Set<'_>, graph: &mut Graph) {
    let mut order: Vec<_> = set.indexes().collect();
    let is_hook = |member: &usize| set.members[*member].stage != Stage::Main;
    order.sort_by_key(|member| {
        (set.members[*member].stage, is_hook(member).then(|| set.name(*member)))
    });
    for (position, member) in order.iter().enumerate() {
        if is_hook(member) {
            graph.infer(&order[position + 1..], &[*member]);
        } else {
            let first_after = order.partition_point(|m| set.members[*m].stage <= Stage::Main);
            graph.infer(&order[first_after..], &[*member]);
        }
    }
}
