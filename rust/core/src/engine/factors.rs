//! The likelihood of each symbol of each item in each class of state.

use std::ops::Range;

use super::Probes;
use crate::answers::Answer;
use crate::numeric::elementary::ln;
use crate::numeric::grid::with_best;

/// A row for each item and symbol, with an entry for each class.
///
/// Every row is divided by its largest entry, so that no number of repeats can underflow it and
/// no product of entries exceeds 1.
#[derive(Debug, Clone)]
pub struct Factors {
    /// By item: where its rows begin, and its number of classes.
    layout: Vec<(usize, usize)>,
    pub(super) values: Vec<f64>,
    pub(super) logs: Vec<f64>,
}

impl Factors {
    /// Rows of ones for the first probes, which have the given numbers of symbols.
    pub fn new(probes: &Probes, symbols: impl IntoIterator<Item = usize>) -> Self {
        let mut len = 0;
        let place = |(probe, symbols): (usize, usize)| {
            let classes = probes.classes(probe).len();
            len += symbols * classes;
            (len - symbols * classes, classes)
        };
        let layout = symbols.into_iter().enumerate().map(place).collect();
        Self { layout, values: vec![1.0; len], logs: vec![0.0; len] }
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    /// Where an answer's row stands.
    #[inline]
    pub fn row(&self, answer: Answer) -> Range<usize> {
        let (start, classes) = self.layout[answer.item as usize];
        let start = start + answer.symbol as usize * classes;
        start..start + classes
    }

    /// The logarithms of an answer's row.
    pub fn logs(&self, answer: Answer) -> &[f64] {
        &self.logs[self.row(answer)]
    }

    /// The same as [`Self::set`], from each class's likelihood itself. It is quicker for long rows.
    pub fn set_chances(&mut self, answer: Answer, chances: impl Iterator<Item = f64>) -> f64 {
        let row = self.row(answer);
        let (logs, values) = (&mut self.logs[row.clone()], &mut self.values[row]);
        let mut largest = f64::MIN_POSITIVE;
        for (value, chance) in values.iter_mut().zip(chances) {
            (*value, largest) = (chance, if chance > largest { chance } else { largest });
        }
        with_best(
            #[inline(always)]
            || {
                for (log, value) in logs.iter_mut().zip(&mut *values) {
                    *value /= largest;
                    *log = if *value < f64::MIN_POSITIVE { f64::NEG_INFINITY } else { ln(*value) };
                }
            },
        );
        largest.ln()
    }

    /// Sets a row from each class's log-likelihood, and returns the constant taken out of them.
    pub fn set(&mut self, answer: Answer, log_likelihood: impl Fn(usize) -> f64) -> f64 {
        let row = self.row(answer);
        let (logs, values) = (&mut self.logs[row.clone()], &mut self.values[row]);
        logs.iter_mut().enumerate().for_each(|(class, log)| *log = log_likelihood(class));
        let largest =
            logs.iter().copied().filter(|log| log.is_finite()).reduce(f64::max).unwrap_or(0.0);
        for (log, value) in logs.iter_mut().zip(values) {
            *log -= largest;
            *value = log.exp();
        }
        largest
    }
}
