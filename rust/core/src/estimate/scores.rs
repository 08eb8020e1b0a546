//! People's scores on their way into products.
//!
//! In a sparse log most parameters bear on few people. Their scores are listed where they are not
//! zero, and those of the others go into a matrix.

use crate::numeric::grid::with_best;
use crate::structure::sets;

/// The parameters in the order of their products: first those that bear on few people.
pub(super) struct Order {
    /// Each parameter's place.
    pub places: Vec<usize>,
    /// The parameters that bear on many.
    pub frequent: Vec<usize>,
}

impl Order {
    pub fn new(n: usize, is_rare: impl Fn(usize) -> bool) -> Self {
        let (rare, frequent): (Vec<_>, Vec<_>) = (0..n).partition(|&at| is_rare(at));
        let mut places = vec![0; n];
        rare.iter().chain(&frequent).zip(0..).for_each(|(&at, place)| places[at] = place);
        Self { places, frequent }
    }

    /// The order that suits some `people`, whose scores are listed by parameter.
    pub fn of(n: usize, people: &[Vec<(u32, f32)>]) -> Self {
        const RARE: usize = 6;
        let mut bearing = vec![0; n];
        people.iter().flatten().for_each(|&(at, _)| bearing[at as usize] += 1);
        Self::new(n, |at| RARE * bearing[at] < people.len())
    }
}

/// Some people's scores in single precision.
#[derive(Default)]
pub(super) struct Rows {
    /// Those of the frequent parameters, person after person.
    pub dense: Vec<f32>,
    /// For each person, the others that are not zero, with their places in rising order.
    pub sparse: Vec<Vec<(u32, f32)>>,
}

/// Takes people's scores, one after another.
pub(super) struct Scores<'a> {
    order: &'a Order,
    /// Zeros, except while a person's scores are written.
    own: Vec<[f64; 64]>,
    nonzero: Vec<u64>,
    pub rows: Rows,
}

impl<'a> Scores<'a> {
    pub fn new(order: &'a Order) -> Self {
        let nonzero = sets::empty(order.places.len());
        Self { order, own: vec![[0.0; 64]; nonzero.len()], nonzero, rows: Rows::default() }
    }

    /// Takes `factor` times the scores that `write` adds to zeros.
    pub fn add(&mut self, factor: f64, write: impl FnOnce(&mut [f64])) {
        write(self.own.as_flattened_mut());
        self.keep(factor);
    }

    fn keep(&mut self, factor: f64) {
        let Self { order, own, nonzero, rows } = self;
        let take = |score: &mut f64| {
            let score = factor * std::mem::take(score);
            // Subnormal products would be slow.
            if score.abs() < 1e-9 { 0.0 } else { score as f32 }
        };
        rows.dense.extend(order.frequent.iter().map(|&at| take(&mut own.as_flattened_mut()[at])));
        with_best(
            #[inline(always)]
            || {
                for (word, scores) in nonzero.iter_mut().zip(&*own) {
                    let bits = scores.iter().enumerate();
                    *word = bits.fold(0, |word, (at, &score)| word | u64::from(score != 0.0) << at);
                }
            },
        );
        let mut sparse = Vec::with_capacity(sets::size(nonzero));
        for at in sets::members(nonzero) {
            let score = take(&mut own.as_flattened_mut()[at]);
            if score != 0.0 {
                sparse.push((order.places[at] as u32, score));
            }
        }
        rows.sparse.push(sparse);
    }
}
