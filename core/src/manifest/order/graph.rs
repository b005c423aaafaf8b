//! The needs found so far, kept free of cycles.

use std::collections::HashSet;

pub(super) struct Graph {
    needs: Vec<Vec<usize>>,
    /// What a workload might need to start. These order nothing, but no edge may go against them.
    suspected: Vec<Vec<usize>>,
}

impl Graph {
    pub fn new(size: usize) -> Self {
        Self { needs: vec![Vec::new(); size], suspected: vec![Vec::new(); size] }
    }

    pub fn needs(&self) -> &[Vec<usize>] {
        &self.needs
    }

    /// Adds an edge, even if it closes a cycle.
    pub fn declare(&mut self, member: usize, need: usize) {
        self.needs[member].push(need);
    }

    pub fn suspect(&mut self, member: usize, need: usize) {
        self.suspected[member].push(need);
    }

    /// Makes each of `members` need all of `needs`, unless one of those may need it in turn.
    /// Returns the members that were left out for that reason.
    pub fn infer(&mut self, members: &[usize], needs: &[usize]) -> Vec<usize> {
        if members.is_empty() {
            return Vec::new();
        }
        let upstream = self.upstream(needs);
        let (left_out, free): (Vec<usize>, Vec<usize>) =
            members.iter().partition(|member| upstream.contains(*member));
        for member in free {
            self.needs[member].extend(needs);
        }
        left_out
    }

    /// These members and all that they may need.
    fn upstream(&self, members: &[usize]) -> HashSet<usize> {
        let mut found: HashSet<_> = members.iter().copied().collect();
        let mut pending = members.to_vec();
        while let Some(member) = pending.pop() {
            let next = self.needs[member].iter().chain(&self.suspected[member]);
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
