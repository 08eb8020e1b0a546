//! A knowledge structure over time. A learner moves into the outer fringe, one item at a time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Chain, Design, Edges, Item, Spec, check_size};
use crate::Result;
use crate::model::tracing::{add_errors, add_pair};
use crate::parameters::{Label, Space};
use crate::structure::{Structure, sets};

/// A structure with a slip, a guess and a rate of learning for each item.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StructureTracing {
    /// The states.
    pub structure: Arc<Structure>,
    /// Whether it is the items of a slice that may be learned after it. Else it is one item of
    /// the outer fringe, drawn evenly.
    pub practised: bool,
}

impl StructureTracing {
    /// The parameters are slip, guess and learning for each item, and then the states.
    pub(super) fn compile(self) -> Result<(Design, Vec<f64>)> {
        let (names, states) = (self.structure.items(), self.structure.states()?);
        check_size(states.len() * names.len(), "Use a smaller structure, or KnowledgeTracing")?;
        let (mut space, mut items, mut stays) = (Space::default(), Vec::new(), Vec::new());
        for (item, name) in names.iter().enumerate() {
            let table = add_errors(&mut space, name) as u32;
            let rows = states.iter().map(|state| table + 2 * u32::from(sets::has(state, item)));
            items.push(Item { categories: 2, rows: rows.collect() });
            let learn = space.rate(Label::new("learn", name), (0.02, 0.5));
            stays.push(add_pair(&mut space, learn) as u32);
        }
        let prior = space.distribution(std::iter::repeat_n(Label::new("state", ""), states.len()));
        let (first, shares) = (space.allocate(states.len()), space.allocate(names.len()));
        space.fill(first, prior);
        (0..names.len()).for_each(|at| space.set(shares + at, 1.0 / (at + 1) as f64));

        let n_moves = 1 + if self.practised { names.len() } else { 1 };
        let mut moves: Vec<_> = std::iter::repeat_with(Edges::default).take(n_moves).collect();
        for (from, state) in states.iter().enumerate() {
            moves[0].push(0, from, &[(first + from) as u32]);
            let fringe = self.structure.fringes(state).1;
            for &item in &fringe {
                let gained = sets::of(names.len(), sets::members(state).chain([item]));
                let to = states.position(&gained).expect("the outer fringe leads to states");
                let (edges, n) = if self.practised { (1 + item, 1) } else { (1, fringe.len()) };
                let share = (shares + n - 1) as u32;
                moves[edges].push(from, from, &[share, stays[item]]);
                moves[edges].push(from, to, &[share, stays[item] + 1]);
            }
            for edges in &mut moves[1..] {
                if edges.ends.last().is_none_or(|edge| edge.0 as usize != from) {
                    edges.push(from, from, &[]);
                }
            }
        }
        let levels =
            |state| (0..names.len()).map(|item| u8::from(sets::has(state, item))).collect();
        let states = states.iter().map(levels).collect();
        let (chain, values) =
            (Chain { states, moves, by_item: self.practised, items }, space.centre());
        let spec = Spec::StructureTracing(self);
        Ok((Design { spec, space, pseudo_counts: Vec::new(), chain: Ok(chain) }, values))
    }
}
