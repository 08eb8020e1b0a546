//! A knowledge structure over time. A learner moves into the outer fringe, one item at a time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Design, Spec, check_size};
use crate::engine::chain::{Chain, Edges, Item};
use crate::model::tracing::{add_errors, add_pair};
use crate::parameters::{Label, Space};
use crate::structure::{Structure, sets};
use crate::{Names, Result};

/// The chance of learning an item, unless the author says otherwise.
pub(super) const LEARN: f64 = 0.2;

/// A structure with a slip, a guess and a rate of learning for each item.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StructureTracing {
    /// The states.
    pub structure: Arc<Structure>,
    /// Whether it is the items of a slice that may be learned after it. Else it is one item of
    /// the outer fringe, drawn evenly.
    pub practised: bool,
    /// Whether the items of a slice take their turns from the one in most states down, so that
    /// each comes after its prerequisites. Else they go in the order of the structure's items.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prerequisites_first: bool,
    /// The groups, each with its own probabilities of the first state.
    #[serde(default, skip_serializing_if = "<[String]>::is_empty")]
    pub groups: Names,
}

impl StructureTracing {
    /// The parameters are slip, guess and learning for each item, and then each group's states.
    pub(in crate::model::tracing) fn compile(self) -> Result<Design> {
        let (names, states) = (self.structure.items(), self.structure.states()?);
        let groups = self.groups.len().max(1);
        check_size(
            states.len() * names.len().max(groups),
            "Use a smaller structure, or KnowledgeTracing",
        )?;
        let (mut space, mut items, mut stays) = (Space::default(), Vec::new(), Vec::new());
        for (item, name) in names.iter().enumerate() {
            let table = add_errors(&mut space, name) as u32;
            let rows = states.iter().map(|state| table + 2 * u32::from(sets::has(state, item)));
            items.push(Item { categories: 2, right: 1, rows: rows.collect() });
            let learn = space.rate(Label::new("learn", name), (0.02, 0.5));
            stays.push(add_pair(&mut space, learn) as u32);
        }
        let n_moves = groups + if self.practised { names.len() } else { 1 };
        let mut moves: Vec<_> = std::iter::repeat_with(Edges::default).take(n_moves).collect();
        for (group, edges) in moves[..groups].iter_mut().enumerate() {
            let group = (!self.groups.is_empty()).then_some(group);
            let label = Label { group, ..Label::new("state", "") };
            let prior = space.distribution(std::iter::repeat_n(label, states.len()));
            let first = space.allocate(states.len());
            space.fill(first, prior);
            (0..states.len()).for_each(|state| edges.push(0, state, &[(first + state) as u32]));
        }
        let shares = space.allocate(names.len());
        (0..names.len()).for_each(|at| space.set(shares + at, 1.0 / (at + 1) as f64));
        let (mut order, mut turns): (Vec<_>, _) =
            ((0..names.len()).collect(), vec![0; names.len()]);
        if self.prerequisites_first {
            order.sort_by_cached_key(|&item| {
                states.iter().filter(|own| !sets::has(own, item)).count()
            });
        }
        order.into_iter().enumerate().for_each(|(turn, item)| turns[item] = turn);
        for (from, state) in states.iter().enumerate() {
            let fringe = self.structure.fringes(state).1;
            for &item in &fringe {
                let gained = sets::of(names.len(), sets::members(state).chain([item]));
                let to = states.position(&gained).expect("the outer fringe leads to states");
                let (edges, n) =
                    if self.practised { (groups + turns[item], 1) } else { (groups, fringe.len()) };
                let share = (shares + n - 1) as u32;
                moves[edges].push(from, from, &[share, stays[item]]);
                moves[edges].push(from, to, &[share, stays[item] + 1]);
            }
            for edges in &mut moves[groups..] {
                if edges.ends.last().is_none_or(|edge| edge.0 as usize != from) {
                    edges.push(from, from, &[]);
                }
            }
        }
        let levels =
            |state| (0..names.len()).map(|item| u8::from(sets::has(state, item))).collect();
        let states = states.iter().map(levels).collect();
        let skills = (0..names.len()).map(|item| (item, 1)).collect();
        let chain = Chain {
            states,
            skills,
            groups,
            moves,
            by_item: self.practised.then_some(turns),
            items,
        };
        let initial = space.centre();
        Ok(Design::of_chain(Spec::StructureTracing(self), space, initial, Ok(chain)))
    }
}
