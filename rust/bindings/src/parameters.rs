//! The names of a model's parameters.

use std::collections::HashMap;

use learnspace::parameters::{Named, Role, Space};
use numpy::PyArray1;
use pyo3::prelude::*;

use crate::model::Array;

/// For each parameter: its kind, its owner, its group, and whether it is a probability.
pub type Labels<'a> = (Vec<&'a str>, Vec<&'a str>, Vec<Option<usize>>, Vec<bool>);

pub fn labels(space: &Space) -> Labels<'_> {
    let all = space.parameters().iter();
    all.map(|parameter| {
        (
            &*parameter.label.kind,
            &*parameter.label.owner,
            parameter.label.group,
            parameter.role != Role::Coefficient,
        )
    })
    .collect()
}

/// The positions of the parameters of one kind.
pub fn positions<'a>(space: &'a Space, kind: &'a str) -> impl Iterator<Item = usize> + 'a {
    space
        .parameters()
        .iter()
        .enumerate()
        .filter(move |(_, parameter)| &*parameter.label.kind == kind)
        .map(|(at, _)| at)
}

/// A model's values under their names.
#[pyclass(frozen, module = "learnspace._core")]
pub struct Parameters(pub Named);

#[pymethods]
impl Parameters {
    #[pyo3(signature = (kind, owner=None, group=None))]
    fn positions(&self, kind: &str, owner: Option<&str>, group: Option<&str>) -> Vec<usize> {
        self.0.positions(kind, owner, group)
    }

    #[pyo3(signature = (kind, owner=None, group=None))]
    fn get<'py>(
        &self,
        py: Python<'py>,
        kind: &str,
        owner: Option<&str>,
        group: Option<&str>,
    ) -> Array<'py, f64> {
        let positions = self.0.positions(kind, owner, group);
        PyArray1::from_iter(py, positions.into_iter().map(|at| self.0.values()[at]))
    }

    /// Each owner's value of one kind of parameter that has no group, shared or not.
    fn by_owner(&self, kind: &str) -> HashMap<&str, f64> {
        let names = self.0.names().iter();
        let own = names.filter(|(label, _)| &*label.kind == kind && label.group.is_none());
        own.map(|(label, at)| (&*label.owner, self.0.values()[*at])).collect()
    }

    fn renamed(&self, owners: HashMap<String, String>) -> Self {
        Self(self.0.renamed(|owner| owners.get(owner).map(String::as_str)))
    }
}
