//! The structure that a skill map delineates (Düntsch and Gediga, 1995).

use super::{Structure, check_positions, sets};
use crate::{Names, Result, error::fail};

impl Structure {
    /// The states that the profiles in `skills` give. An item is solved with all the skills of
    /// any one of its `competencies`.
    pub fn from_skills(
        items: Names,
        competencies: &[Vec<Vec<usize>>],
        skills: &Structure,
    ) -> Result<Self> {
        let n_skills = skills.items().len();
        let mut needs = Vec::new();
        for (item, alternatives) in items.iter().zip(competencies) {
            if alternatives.is_empty() || alternatives.iter().any(Vec::is_empty) {
                fail!(
                    Model,
                    "item {item:?} has a row with no skill; every item needs at least one"
                );
            }
            alternatives.iter().try_for_each(|needed| check_positions(n_skills, needed))?;
            let as_set = |needed: &Vec<usize>| sets::of(n_skills, needed.iter().copied());
            needs.push(alternatives.iter().map(as_set).collect::<Vec<_>>());
        }
        let solved = |profile: &[u64]| {
            let solves =
                |&item: &usize| needs[item].iter().any(|set| sets::is_subset(set, profile));
            (0..needs.len()).filter(solves).collect::<Vec<_>>()
        };
        Self::from_states(items, skills.states()?.iter().map(solved))
    }
}
