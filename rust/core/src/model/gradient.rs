//! The gradient of one person's log-likelihood, from their posterior.

use super::Design;
use crate::answers::{Answer, Responses};
use crate::engine::{OwnCounts, Posterior};
use crate::parameters::{Sensitivities, SideBySide};

/// Adds the gradients of one group's people to vectors over the parameters.
pub(crate) struct Gradients<'a> {
    design: &'a Design,
    data: &'a Responses,
    sensitivities: &'a Sensitivities,
    /// The first cell of the group's prior, and the sensitivities of its components.
    first_cell: usize,
    by_component: SideBySide,
    /// Those of each item's classes, where there are several that follow the same parameters.
    by_class: Vec<Option<SideBySide>>,
}

impl<'a> Gradients<'a> {
    pub fn new(
        design: &'a Design,
        (data, group): (&'a Responses, usize),
        sensitivities: &'a Sensitivities,
    ) -> Self {
        let (prior, n) = (design.priors[group].clone(), design.components);
        let of_item = |item: usize| {
            let (table, n) = (design.table(item), design.engine.probes().classes(item).len());
            (n > 2 && sensitivities.are_alike(table.clone(), n))
                .then(|| sensitivities.side_by_side(table, n))
        };
        Self {
            design,
            data,
            sensitivities,
            first_cell: prior.start,
            by_component: sensitivities.side_by_side(prior.start + n..prior.end, n),
            by_class: (0..design.items.len()).map(of_item).collect(),
        }
    }

    /// The part of the `counts` that the first cells of the prior have.
    fn add_prior(&self, counts: &[f64], gradient: &mut [f64]) {
        for (cell, &count) in (self.first_cell..).zip(counts) {
            self.sensitivities.add(cell, count, gradient);
        }
    }

    /// The part of an `answer`, given the chances of its item's `classes`.
    #[inline]
    fn add_answer(&self, answer: Answer, classes: &[f64], gradient: &mut [f64]) {
        let item = answer.item as usize;
        let Some(by_class) = &self.by_class[item] else {
            let add = |cell, count| self.sensitivities.add(cell, count, gradient);
            return self.design.for_each_count(self.data, answer, classes, add);
        };
        let tally = self.data.tallies(item)[answer.symbol as usize].iter().enumerate();
        for (category, &times) in tally.filter(|(_, times)| **times > 0) {
            by_class.add(category, classes, times.into(), gradient);
        }
    }

    /// Adds that of the person with these `answers` and this `posterior`.
    pub fn add(&self, answers: &[Answer], posterior: &Posterior, gradient: &mut [f64]) {
        self.add_prior(&posterior.cells, gradient);
        for &answer in answers {
            let classes = self.design.engine.probes().classes(answer.item as usize);
            self.add_answer(answer, &posterior.marginals[classes], gradient);
        }
    }

    /// The same from a person's `own` counts.
    pub fn add_own(&self, own: &OwnCounts, gradient: &mut [f64]) {
        self.add_prior(&own.weights, gradient);
        self.by_component.add_all(&own.places, &own.cells, gradient);
        own.answers
            .iter()
            .for_each(|(answer, classes)| self.add_answer(*answer, classes, gradient));
    }
}
