//! Models that follow one joint state over time: dynamic networks and knowledge structures.

mod network;
mod report;
mod structure;

use std::sync::OnceLock;

pub use network::DynamicNetwork;
pub use report::Report;
pub use structure::StructureTracing;

use super::{Design, Model, Part, Spec};
use crate::engine::chain::Chain;
use crate::engine::chain::pass::Tables;
use crate::model::network::Role;
use crate::numeric::lanes::Single;
use crate::parameters::pooling::Pooling;
use crate::parameters::{Label, Space};
use crate::{Result, error::fail};

/// The most edges, and the most entries in the table of states by items.
pub const MAX_EDGES: usize = 1 << 22;

/// A model whose joint states are listed.
#[derive(Clone, Copy)]
pub struct Joint<'a> {
    pub(crate) chain: &'a Chain,
    pub(crate) cells: &'a [f64],
    pub(super) logs: &'a OnceLock<Tables>,
}

impl<'a> Joint<'a> {
    /// Each listed state's level of each hidden variable.
    pub fn states(self) -> &'a [Vec<u8>] {
        &self.chain.states
    }

    /// The numbers for passes in logarithms.
    pub(crate) fn logs(self) -> (Single<true>, &'a Tables) {
        (Single, self.logs.get_or_init(|| Tables::new(Single::<true>, self.chain, self.cells)))
    }
}

impl Design {
    fn of_chain(spec: Spec, space: Space, initial: Vec<f64>, chain: Result<Chain>) -> Self {
        let parts = vec![Part { parameters: 0..initial.len(), cells: 0..space.n_cells() }];
        Self { spec, space, initial, pseudo_counts: Vec::new(), parts, chain }
    }
}

/// The effects that the parameters' labels imply, as in a static model.
pub(super) fn pooling(model: &Model) -> Pooling {
    let (space, values) = (model.space(), model.values());
    let centre = space.centre();
    let is_default = |at: usize| {
        let default = match (model.spec(), &*space.parameters()[at].label.kind) {
            (Spec::StructureTracing(_), "learn") => Some(structure::LEARN),
            (Spec::StructureTracing(_), kind) => crate::model::blim::default(kind),
            (_, "learn") => Some(network::LEARN),
            _ => None,
        };
        let default = default.unwrap_or(centre[at]);
        (values[at] - default).abs() <= 1e-9 * default.abs()
    };
    let tasks: hashbrown::HashSet<&str> = match model.spec() {
        Spec::DynamicNetwork(dynamic) => {
            let tasks = dynamic.network.nodes.iter().filter(|node| node.role == Role::Task);
            tasks.map(|node| &*node.name).collect()
        }
        Spec::StructureTracing(own) => own.structure.items().iter().map(|name| &**name).collect(),
        Spec::KnowledgeTracing(_) => Default::default(),
    };
    let is_item = |label: &Label| tasks.contains(&*label.owner) && &*label.kind != "learn";
    Pooling::by_label(space, values, is_default, is_item)
}

/// Refuses a list of states or edges that has passed the limit.
fn check_size(size: usize, advice: &str) -> Result<()> {
    if size > MAX_EDGES {
        fail!(
            TooLarge,
            "the joint state is too large to follow exactly: it passes the limit of \
             {MAX_EDGES} moves between states. {advice}"
        );
    }
    Ok(())
}
