//! The choice of an engine.

use std::sync::Arc;

use crate::engine::{Elimination, Engine, Graph, Listed, Tree};

/// A list is chosen up to this many states for each cell of the tree, where the two break even.
const STATES_PER_CELL: f64 = 3.0;

/// What exact work on a model takes.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Cost {
    /// `"listed"`, `"tree"`, or nothing if the model is out of reach.
    pub engine: Option<&'static str>,
    /// The states of the list or the feasible cells of the tree. Time grows in proportion.
    pub size: f64,
    /// The most variables in a clique of the tree, if one was planned.
    pub width: Option<usize>,
    /// If the tree is large, the pairs of names whose links cost most.
    pub costly_links: Vec<(String, String)>,
}

impl Cost {
    pub(super) fn listed(n_states: usize) -> Self {
        Self { engine: Some("listed"), size: n_states as f64, ..Self::default() }
    }
}

/// A choice that is made but not yet compiled.
pub(super) struct Choice {
    pub cost: Cost,
    order: Elimination,
}

impl Choice {
    /// `count` gives the number of states if it is within a limit. `link` names a pair of
    /// variables if the user can remove their link.
    pub fn new(
        graph: &Graph,
        count: impl FnOnce(usize) -> Option<usize>,
        link: impl Fn(usize, usize) -> Option<(String, String)>,
    ) -> Self {
        const WORTH_EXPLAINING: f64 = 1e6;
        let order = Elimination::search(graph);
        let fits = order.cells <= Tree::MAX_CELLS;
        let most = (STATES_PER_CELL * order.cells)
            .min(crate::structure::listing_limit(graph.probes.len()) as f64);
        let mut cost = match count(most as usize) {
            Some(n_states) => Cost::listed(n_states),
            None => Cost { engine: fits.then_some("tree"), size: order.cells, ..Cost::default() },
        };
        cost.width = Some(order.width());
        if cost.engine != Some("listed") && cost.size > WORTH_EXPLAINING {
            let links = order.costly_links(graph).into_iter();
            cost.costly_links = links
                .filter_map(|(one, other)| link(one, other).or_else(|| link(other, one)))
                .take(10)
                .collect();
        }
        Self { cost, order }
    }

    /// The chosen engine, or the refusal.
    pub fn compile(
        &self,
        graph: &Graph,
        list: impl FnOnce() -> crate::Result<Listed>,
    ) -> crate::Result<Arc<dyn Engine>> {
        if self.cost.engine == Some("listed") {
            return Ok(Arc::new(list()?));
        }
        Ok(Arc::new(self.tree(graph)?))
    }

    pub fn tree(&self, graph: &Graph) -> crate::Result<Tree> {
        Tree::new(graph, &self.order).ok_or_else(|| {
            let links: Vec<_> = self.cost.costly_links.iter().map(|(from, to)| format!("{from:?} -> {to:?}")).collect();
            let size = if self.cost.size.is_finite() { format!("{:.1e}", self.cost.size) } else { "uncountably many".into() };
            crate::Error::TooLarge(format!(
                "the links are too dense for exact work: the best order found joins {} variables at once and needs {size} \
                 cells, and the limit is {:.0e}. Remove some links or split the model. These cost most: {}",
                self.order.width(), Tree::MAX_CELLS, links.join(", ")
            ))
        })
    }
}
