//! Numbers about the person. People share a pattern only if they share these too.

use hashbrown::HashMap;

use super::{Responses, check_shape};
use crate::{Names, Result, error::fail};

/// A row of `values` for each person or pattern, with a value for each of the `names`.
#[derive(Debug, Clone, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Covariates {
    names: Names,
    values: Vec<f64>,
}

impl Covariates {
    fn row(&self, at: usize) -> &[f64] {
        &self.values[at * self.names.len()..][..self.names.len()]
    }

    /// The rows of all `parts` in turn. There is one part at least, and all have the same names.
    pub fn concat(parts: &[&Responses]) -> Self {
        let values = parts.iter().flat_map(|part| &part.covariates.values).copied().collect();
        Self { names: parts[0].covariates.names.clone(), values }
    }
}

impl Responses {
    /// The same people, given a row of `values` for each, and their weights once more.
    pub fn with_covariates(
        &self,
        names: Names,
        values: Vec<f64>,
        weights: Option<&[f64]>,
    ) -> Result<Self> {
        check_shape(&Names::default(), &[], self.people.len(), weights)?;
        if !self.covariates.names.is_empty() {
            fail!(Data, "these responses have covariates already");
        }
        if values.len() != names.len() * self.people.len() || !values.iter().all(|x| x.is_finite())
        {
            fail!(Data, "expected a finite value of each covariate for each person");
        }
        Ok(self.clone().split(&Covariates { names, values }, weights))
    }

    /// Splits each pattern by the covariates of its people, in order of first appearance.
    pub(super) fn split(self, of_people: &Covariates, weights: Option<&[f64]>) -> Self {
        if of_people.names.is_empty() {
            return self;
        }
        let mut places = HashMap::new();
        let (mut sources, mut values, mut sums) = (Vec::new(), Vec::new(), Vec::new());
        let mut people = Vec::with_capacity(self.people.len());
        for (person, &pattern) in self.people.iter().enumerate() {
            let row = of_people.row(person);
            let bits: Vec<_> = row.iter().map(|value| value.to_bits()).collect();
            let place = *places.entry((pattern, bits)).or_insert_with(|| {
                sources.push(pattern);
                values.extend_from_slice(row);
                sums.push(0.0);
                sources.len() - 1
            });
            sums[place] += weights.map_or(1.0, |weights| weights[person]);
            people.push(place as u32);
        }
        let covariates = Covariates { names: of_people.names.clone(), values };
        let patterns = self.patterns.take(&sources);
        Self { patterns, weights: sums, people, covariates, ..self }
    }

    /// The covariates' names.
    pub fn covariate_names(&self) -> &Names {
        &self.covariates.names
    }

    /// The covariates of the people who gave `pattern`.
    pub fn covariates(&self, pattern: usize) -> &[f64] {
        self.covariates.row(pattern)
    }
}
