//! Disjoint sets of positions.

/// Union-find in which the smallest member names its set.
pub(crate) struct Partition(Vec<usize>);

impl Partition {
    pub fn new(n: usize) -> Self {
        Self((0..n).collect())
    }

    pub fn find(&mut self, mut member: usize) -> usize {
        while self.0[member] != member {
            self.0[member] = self.0[self.0[member]];
            member = self.0[member];
        }
        member
    }

    pub fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.find(one), self.find(other));
        self.0[one.max(other)] = one.min(other);
    }

    /// The given members, grouped by their sets.
    pub fn parts(&mut self, members: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
        let mut members: Vec<_> = members.map(|member| (self.find(member), member)).collect();
        members.sort_unstable();
        members
            .chunk_by(|a, b| a.0 == b.0)
            .map(|part| part.iter().map(|member| member.1).collect())
            .collect()
    }
}
