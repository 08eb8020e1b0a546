//! The names of a model's parameters.

use learnspace::parameters::{Role, Space};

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
