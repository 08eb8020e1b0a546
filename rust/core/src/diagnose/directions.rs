//! The directions in which a model's parameters can move, for tests that must allow for them.

use std::ops::Range;

use crate::parameters::{Reduced, Sensitivities, Space};

/// A parameter that rises, and for a share of a distribution the one that falls with it.
#[derive(Clone, Copy)]
struct Direction {
    rising: usize,
    falling: Option<usize>,
}

/// A basis of the free directions at some values.
pub(super) struct Directions {
    pub sensitivities: Sensitivities,
    pub n_parameters: usize,
    basis: Vec<Direction>,
}

impl Directions {
    /// Every direction of `space`. A share trades with the largest of its distribution.
    fn new(space: &Space, values: &[f64]) -> Self {
        let mut largest = vec![None; values.len()];
        for shares in space.free_shares() {
            let at = shares.start + crate::arg_max(values[shares.clone()].iter().copied());
            largest[shares].fill(Some(at));
        }
        let basis = (0..values.len())
            .filter(|&at| !space.parameters()[at].is_fixed() && largest[at] != Some(at))
            .map(|rising| Direction { rising, falling: largest[rising] })
            .collect();
        Self { sensitivities: space.sensitivities(values), n_parameters: values.len(), basis }
    }

    /// Every direction of a fit, at the `values` of its model. What the fit held to set a trait's
    /// scale may have been rescaled since, so no value is moved into its bounds.
    pub fn of_fit(fitted: &Reduced, values: &[f64]) -> Self {
        let mut reduced = vec![0.0; fitted.space.parameters().len()];
        fitted.places.iter().zip(values).for_each(|(&place, &value)| reduced[place] = value);
        Self::new(&fitted.space, &reduced)
    }

    /// Those of `space` without the parameters on a bound, whose scores need not have a mean of zero.
    pub fn inside(space: &Space, values: &[f64]) -> Self {
        const MARGIN: f64 = 1e-6;
        let mut all = Self::new(space, values);
        all.basis.retain(|&Direction { rising, .. }| {
            let (low, high) = space.parameters()[rising].bounds;
            (low + MARGIN..high - MARGIN).contains(&values[rising])
        });
        all
    }

    /// The number of directions.
    pub fn len(&self) -> usize {
        self.basis.len()
    }

    /// The derivative along each direction, from those by the parameters.
    pub fn along<'a>(&'a self, slopes: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        self.basis.iter().map(|way| slopes[way.rising] - way.falling.map_or(0.0, |at| slopes[at]))
    }

    /// For each of some `tables` of cells, the directions that change it.
    pub fn changing(&self, tables: impl Iterator<Item = Range<usize>>) -> Vec<Vec<usize>> {
        let mut places = vec![None; self.n_parameters];
        self.basis.iter().enumerate().for_each(|(place, way)| places[way.rising] = Some(place));
        let of_table = |cells: Range<usize>| {
            let terms = cells.flat_map(|cell| self.sensitivities.of(cell));
            let mut own: Vec<_> = terms.filter_map(|&(parameter, _)| places[parameter]).collect();
            own.sort_unstable();
            own.dedup();
            own
        };
        tables.map(of_table).collect()
    }

    /// For each of some `tables`, the directions that change it and none of the others.
    pub fn changing_only(&self, tables: impl Iterator<Item = Range<usize>>) -> Vec<Vec<usize>> {
        let (mut changing, mut uses) = (self.changing(tables), vec![0; self.len()]);
        changing.iter().flatten().for_each(|&direction| uses[direction] += 1);
        changing.iter_mut().for_each(|own| own.retain(|&direction| uses[direction] == 1));
        changing
    }
}
