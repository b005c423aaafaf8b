//! The dependency graph. An inferred edge is added only if it closes no cycle.

use std::collections::HashSet;

pub(super) struct Graph {
    needs: Vec<Vec<usize>>,
    /// What a workload might need to start. These edges are not in the result, but they count
    /// when looking for a cycle.
    possible: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(size: usize) -> Self {
        Self { needs: vec![Vec::new(); size], possible: vec![Vec::new(); size] }
    }

    pub fn needs(&self) -> &[Vec<usize>] {
        &self.needs
    }

    /// Adds an edge, even if it closes a cycle.
    pub fn declare(&mut self, member: usize, need: usize) {
        self.needs[member].push(need);
    }

    pub fn add_possible(&mut self, member: usize, need: usize) {
        self.possible[member].push(need);
    }

    /// Makes each of `members` need all of `needs`, unless one of those may need it in turn.
    /// Returns the members that were left out for that reason.
    pub fn infer(&mut self, members: &[usize], needs: &[usize]) -> Vec<usize> {
        if members.is_empty() {
            return Vec::new();
        }
        let reachable_from = self.reachable_from(needs);
        let (left_out, free): (Vec<usize>, Vec<usize>) =
            members.iter().partition(|member| reachable_from.contains(*member));
        for member in free {
            self.needs[member].extend(needs);
        }
        left_out
    }

    /// These members and all that they may need.
    fn reachable_from(&self, members: &[usize]) -> HashSet<usize> {
        let mut found: HashSet<_> = members.iter().copied().collect();
        let mut pending = members.to_vec();
        while let Some(member) = pending.pop() {
            let next = self.needs[member].iter().chain(&self.possible[member]);
            pending.extend(next.filter(|need| found.insert(**need)));
        }
        found
    }

    pub fn into_needs(mut self) -> Vec<Vec<usize>> {
        for needs in &mut self.needs {
            needs.sort_unstable();
            needs.dedup();
        }
        self.needs
    }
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
