//! Score tests of single items and of pairs, from residuals in the hidden state.
//!
//! With `r` an item's score less its mean in the true state, the model says that `r` is unrelated
//! to another item's `r`, and to anything about the state. The statistics are sums over people of
//! the posterior means of such products. `E[g(i) h(j)]` takes one inference for each item `i`, with
//! its factor *tilted* by `g`: the evidence then gives `E[g]`, and the marginals give `h` for all `j`.

use super::{Evidence, Part, dispersion, inverse_form, sum_over, totals};
use crate::answers::Answer;
use crate::diagnose::chi_squared_tail;
use crate::engine::{Factors, Inference, Want};
use crate::model::{Design, Model};
use crate::runtime::Control;
use crate::{Result, add_scaled, error::fail};

/// The most items for a table of all pairs.
pub const MAX_PAIRED: usize = 2500;
/// With fewer people than this, a normal distribution says too little about a sum.
pub const FEWEST: f64 = 30.0;
/// One stray answer's worth of ridge. Without it, a few errors could explain all of a variance.
const RIDGE: f64 = 1.0;
/// Added to the variance of a pair, so that many tiny products of one sign are no evidence.
const STRAY: f64 = 0.02;

/// The test of one item or pair.
#[derive(Debug, Clone, Copy)]
pub struct Association {
    /// The people who answered, by weight.
    pub n: f64,
    /// The mean of the product.
    pub covariance: f64,
    /// Its sum over its standard error and the two-sided p-value, unless there are too few answers.
    pub test: Option<(f64, f64)>,
}

impl Association {
    pub(super) fn new(n: f64, sum: f64, variance: f64) -> Self {
        let z = (n >= FEWEST && variance > 1e-9).then(|| sum / variance.sqrt());
        let test = z.and_then(|z| Some((z, chi_squared_tail(z * z, 1.0)?)));
        Self { n, covariance: if n > 0.0 { sum / n } else { 0.0 }, test }
    }
}

/// A function of an item's class, given the answers to it.
#[derive(Clone, Copy)]
enum Term {
    Residual,
    Square,
    Variance,
}

/// The number of pairs among `n` items, if that is within the limit.
pub(super) fn n_pairs(n: usize) -> Result<usize> {
    if n > MAX_PAIRED {
        fail!(TooLarge, "a table of the pairs of {n} items passes the limit of {MAX_PAIRED} items");
    }
    Ok(n * n.saturating_sub(1) / 2)
}

/// The place of a pair in the order (1, 0), (2, 0), (2, 1), (3, 0) and so on.
pub(super) fn pair(later: u32, earlier: u32) -> usize {
    later as usize * (later as usize - 1) / 2 + earlier as usize
}

/// Evidence in which any answer can be swapped for one that is tilted by a [`Term`].
struct Tilted<'a> {
    evidence: &'a Evidence<'a>,
    /// An item's own symbols, and then the same ones tilted.
    factors: Factors,
    /// Laid out as the factors: the term in each class.
    terms: Vec<f64>,
    /// At the start of each row: what was added to make the term positive, and the logarithm of
    /// the constant taken out of the tilted row.
    scales: Vec<(f64, f64)>,
}

impl<'a> Tilted<'a> {
    fn new(evidence: &'a Evidence<'a>, term: Term) -> Self {
        let (design, data) = (evidence.model.design(), evidence.data);
        let symbols = (0..design.items.len()).map(|item| 2 * data.tallies(item).len());
        let factors = Factors::new(design.engine.probes(), symbols);
        let (terms, scales) = (vec![0.0; factors.len()], vec![(0.0, 0.0); factors.len()]);
        let mut tilted = Self { evidence, factors, terms, scales };
        for (answer, _) in Design::symbols(data) {
            let ((n, sum), row) = (totals(design, data, answer), tilted.factors.row(answer));
            let (logs, twin) = (evidence.factors.logs(answer), tilted.twin(answer));
            let terms = &mut tilted.terms[row.clone()];
            let classes = evidence.classes(answer.item);
            let widest = evidence.dispersions[classes.clone()].iter().copied().fold(0.0, f64::max);
            for (out, class) in terms.iter_mut().zip(classes) {
                let ((mean, variance), own) =
                    (evidence.moments[class], evidence.dispersions[class]);
                // The person's own chance less the class's, in expectation, up to a constant. It
                // counts for more in the classes where people differ more.
                let inflation = (1.0 + own * n) / (1.0 + own);
                let scale =
                    ((own + dispersion::LEAST) / (widest + dispersion::LEAST)).sqrt() / inflation;
                *out = match term {
                    Term::Residual => scale * (sum - n * mean),
                    Term::Square => (scale * (sum - n * mean)).powi(2),
                    Term::Variance => scale * scale * inflation * n * variance,
                };
            }
            let shift = 1.0 - terms.iter().copied().fold(0.0, f64::min);
            tilted.factors.set(answer, |class| logs[class]);
            let constant = tilted.factors.set(twin, |at| logs[at] + (terms[at] + shift).ln());
            tilted.scales[row.start] = (shift, constant);
        }
        tilted
    }

    fn twin(&self, answer: Answer) -> Answer {
        let symbols = self.evidence.data.tallies(answer.item as usize).len() as u32;
        Answer { symbol: answer.symbol + symbols, ..answer }
    }

    fn mean(&self, answer: Answer, marginals: &[f64]) -> f64 {
        let terms = self.terms[self.factors.row(answer)].iter();
        terms.zip(&marginals[self.evidence.classes(answer.item)]).map(|(term, p)| term * p).sum()
    }

    /// The posterior means of an answer's term, and of that times the expected score.
    fn slopes(&self, answer: Answer, marginals: &[f64]) -> [f64; 2] {
        let terms = self.terms[self.factors.row(answer)].iter();
        terms.zip(self.evidence.classes(answer.item)).fold(
            [0.0; 2],
            |[level, tilt], (term, class)| {
                let own = term * marginals[class];
                [level + own, tilt + own * self.evidence.moments[class].0]
            },
        )
    }

    /// For each of a person's answers from the `first` on, hands `visit` its place and, for each
    /// class of each item, the posterior mean of the answer's term times that class's indicator.
    fn products(&self, person: &Person, first: usize, mut visit: impl FnMut(usize, &[f64])) {
        let n = person.answers.len();
        if n <= first {
            return;
        }
        let mut swapped = person.answers.repeat(n - first);
        for at in first..n {
            swapped[(at - first) * n + at] = self.twin(person.answers[at]);
        }
        let (cases, mut products) = (swapped.chunks(n).collect::<Vec<_>>(), Vec::new());
        let inference = self.evidence.model.inference(self.evidence.group);
        inference.infer(&cases, &self.factors, Want::MARGINALS, &mut |case, tilted| {
            let tilted = tilted.expect("a positive tilt leaves possible answers possible");
            let (shift, constant) =
                self.scales[self.factors.row(person.answers[case + first]).start];
            let mass = (tilted.log_evidence + constant - person.log_evidence).exp();
            let both = tilted.marginals.iter().zip(&person.marginals);
            products.clear();
            products.extend(both.map(|(tilted, plain)| mass * tilted - shift * plain));
            visit(case + first, &products);
        });
    }
}

/// A pattern and its posterior.
struct Person {
    weight: f64,
    answers: Vec<Answer>,
    log_evidence: f64,
    marginals: Vec<f64>,
    slopes: Vec<[f64; 2]>,
}

/// The sum of what `add` writes for each person, who comes with evidence tilted by each of `terms`.
/// The first of those is the residual.
fn sum_people(
    (model, parts, dispersions): (&Model, &[Part], Option<&[f64]>),
    (terms, len): (&[Term], usize),
    control: &Control,
    add: impl Fn(&[Tilted], &Person, &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    let mut total = vec![0.0; len];
    for part in parts {
        let (mut evidence, data) = (Evidence::new(model, part), &*part.1);
        if let Some(dispersions) = dispersions {
            evidence = evidence.dispersed(dispersions);
        }
        let tilts: Vec<_> = terms.iter().map(|&term| Tilted::new(&evidence, term)).collect();
        let sums = sum_over(&data.weighted_patterns(), len, control, |patterns, sums| {
            evidence.posteriors(patterns, |at, answers, posterior| {
                let slopes = |&answer: &Answer| tilts[0].slopes(answer, &posterior.marginals);
                let person = Person {
                    weight: data.weights()[patterns[at] as usize],
                    answers: answers.to_vec(),
                    log_evidence: posterior.log_evidence,
                    marginals: posterior.marginals.clone(),
                    slopes: answers.iter().map(slopes).collect(),
                };
                if control.check().is_ok() {
                    add(&tilts, &person, sums);
                }
            })
        })?;
        add_scaled(&mut total, 1.0, &sums);
    }
    control.check().map(|()| total)
}

/// Hands `visit` the places of each two of a person's answers, the later first, the place of their
/// pair, and the posterior mean of the product of their terms.
fn for_each_pair(tilted: &Tilted, person: &Person, mut visit: impl FnMut([usize; 2], usize, f64)) {
    tilted.products(person, 1, |at, products| {
        for (other, &earlier) in person.answers[..at].iter().enumerate() {
            let place = pair(person.answers[at].item, earlier.item);
            visit([at, other], place, tilted.mean(earlier, products));
        }
    });
}

/// The last of some sums and its variance, after a ridge regression on the others.
fn unexplained<const N: usize>(mut sums: [f64; N], mut products: [[f64; N]; N]) -> (f64, f64) {
    for by in 0..N - 1 {
        let row = products[by];
        for at in by + 1..N {
            let slope = row[at] / (row[by] + RIDGE);
            sums[at] -= slope * sums[by];
            add_scaled(&mut products[at], -slope, &row);
        }
    }
    (sums[N - 1], products[N - 1][N - 1])
}

/// Sums over people of an item's two slopes, and of their three products.
struct ItemSums {
    slopes: [f64; 2],
    products: [f64; 3],
}

impl ItemSums {
    const LEN: usize = 5;

    fn add(sums: &mut [f64; Self::LEN], weight: f64, [level, tilt]: [f64; 2]) {
        add_scaled(sums, weight, &[level, tilt, level * level, level * tilt, tilt * tilt]);
    }

    fn read(&[level, tilt, products @ ..]: &[f64; Self::LEN]) -> Self {
        Self { slopes: [level, tilt], products }
    }
}

/// Sums over the people who answered two items, the later item first.
struct PairSums {
    people: f64,
    /// The product of the residuals, and its square.
    product: f64,
    square: f64,
    /// That product times each slope of each item.
    with_slopes: [f64; 4],
    /// Each slope of the later item times each of the earlier one.
    across: [f64; 4],
    /// How far the observed information exceeds the sum of squares.
    unseen: f64,
}

impl PairSums {
    const LEN: usize = 12;
    const UNSEEN: usize = 11;

    fn add(sums: &mut [f64; Self::LEN], weight: f64, product: f64, slopes: [[f64; 2]; 2]) {
        add_scaled(&mut sums[..3], weight, &[1.0, product, product * product]);
        add_scaled(&mut sums[3..7], weight * product, slopes.as_flattened());
        add_scaled(&mut sums[7..9], weight * slopes[0][0], &slopes[1]);
        add_scaled(&mut sums[9..11], weight * slopes[0][1], &slopes[1]);
    }

    fn read(&[people, product, square, rest @ .., unseen]: &[f64; Self::LEN]) -> Self {
        let [with_slopes, across] = [0, 4].map(|first| std::array::from_fn(|at| rest[first + at]));
        Self { people, product, square, with_slopes, across, unseen }
    }

    fn test(&self, items: [&ItemSums; 2]) -> Association {
        // The rows are the later item's slopes, the earlier one's, and the product.
        let sum_of =
            |row: usize| if row < 4 { items[row / 2].slopes[row % 2] } else { self.product };
        let product_of = |row: usize, column: usize| match (row.min(column), row.max(column)) {
            (4, _) => self.square,
            (slope, 4) => self.with_slopes[slope],
            (one, other) if one / 2 == other / 2 => items[one / 2].products[one % 2 + other % 2],
            (later, earlier) => self.across[2 * later + earlier % 2],
        };
        let products = std::array::from_fn(|row| std::array::from_fn(|at| product_of(row, at)));
        let (sum, variance) = unexplained::<5>(std::array::from_fn(sum_of), products);
        let guard = if sum < 0.0 { self.unseen.max(0.0) } else { 0.0 };
        let test = Association::new(self.people, sum, variance + guard + STRAY).test;
        let test = test.filter(|_| self.square > 1e-9);
        Association { test, ..Association::new(self.people, self.product, 0.0) }
    }
}

/// Whether the residuals of each pair of items go together, in the order of [`pair`].
///
/// Repeated answers to one item may go together by their [`dispersion`], and what a change in either
/// item's own parameters could explain is taken out. The variance is the sum of squares. A sample
/// that lacks double errors makes both that and the sum too small, so a negative sum gets the
/// observed information if that is larger.
pub(super) fn pairs(model: &Model, parts: &[Part], control: &Control) -> Result<Vec<Association>> {
    let n_items = model.design().items.len();
    let len = n_items * ItemSums::LEN + n_pairs(n_items)? * PairSums::LEN;
    let dispersions = dispersion::estimate(model, parts, control)?;
    let add = |tilts: &[Tilted], person: &Person, sums: &mut [f64]| {
        let (items, pairs) = sums.split_at_mut(n_items * ItemSums::LEN);
        let (items, pairs) = (items.as_chunks_mut().0, pairs.as_chunks_mut().0);
        for (answer, &slopes) in person.answers.iter().zip(&person.slopes) {
            ItemSums::add(&mut items[answer.item as usize], person.weight, slopes);
        }
        for_each_pair(&tilts[0], person, |both, place, product| {
            let slopes = both.map(|at| person.slopes[at]);
            PairSums::add(&mut pairs[place], person.weight, product, slopes);
        });
        for (tilted, weight) in tilts[1..].iter().zip([person.weight, -person.weight]) {
            for_each_pair(tilted, person, |_, place, product| {
                pairs[place][PairSums::UNSEEN] += weight * product;
            });
        }
    };
    let terms = [Term::Residual, Term::Variance, Term::Square];
    let sums = sum_people((model, parts, Some(&dispersions)), (&terms, len), control, add)?;
    let (items, pairs) = sums.split_at(n_items * ItemSums::LEN);
    let items: Vec<_> = items.as_chunks().0.iter().map(ItemSums::read).collect();
    let order = (0..n_items).flat_map(|later| (0..later).map(move |earlier| [later, earlier]));
    let tests = order.zip(pairs.as_chunks().0.iter().map(PairSums::read));
    Ok(tests.map(|(both, pair)| pair.test(both.map(|item| &items[item]))).collect())
}

/// For each pair that someone answered, the covariance of the residuals under the model itself.
pub(super) fn covariances(model: &Model, parts: &[Part], control: &Control) -> Result<Vec<f64>> {
    let len = 2 * n_pairs(model.design().items.len())?;
    let add = |tilts: &[Tilted], person: &Person, sums: &mut [f64]| {
        for_each_pair(&tilts[0], person, |_, place, product| {
            add_scaled(&mut sums[2 * place..], person.weight, &[1.0, product]);
        });
    };
    let sums = sum_people((model, parts, None), (&[Term::Residual], len), control, add)?;
    Ok(sums.chunks(2).filter(|sums| sums[0] > 0.0).map(|sums| sums[1] / sums[0]).collect())
}

/// Whether each item's residual goes with the score that the state promises on the other items.
/// What a change in the item's own parameters could explain is taken out.
///
/// Where errors are rare, a sample can lack the very answers that make up the variance. So that of
/// half a stray answer is added, by a person whose promise is as far from the mean as is typical.
pub(super) fn items(model: &Model, parts: &[Part], control: &Control) -> Result<Vec<Association>> {
    const OWN: usize = 7;
    const WIDTH: usize = OWN + ItemSums::LEN;
    let n = model.design().items.len();
    let add = |tilts: &[Tilted], person: &Person, sums: &mut [f64]| {
        let evidence = tilts[0].evidence;
        let promise = |weights: &[f64], item: u32| {
            let term = |class: usize| weights[class] * evidence.moments[class].0;
            let all: f64 = (0..evidence.moments.len()).map(term).sum();
            (all - evidence.classes(item).map(term).sum::<f64>()) / (n - 1).max(1) as f64
        };
        tilts[0].products(person, 0, |at, products| {
            let (item, slopes) = (person.answers[at].item, person.slopes[at]);
            let (product, promised) = (promise(products, item), promise(&person.marginals, item));
            let (own, of_slopes) = sums[item as usize * WIDTH..][..WIDTH].split_at_mut(OWN);
            let [with_level, with_tilt] = slopes.map(|slope| product * slope);
            let terms: [_; OWN] =
                [1.0, product, product.powi(2), promised, promised.powi(2), with_level, with_tilt];
            add_scaled(own, person.weight, &terms);
            ItemSums::add(&mut of_slopes.as_chunks_mut().0[0], person.weight, slopes);
        });
    };
    let sums = sum_people((model, parts, None), (&[Term::Residual], n * WIDTH), control, add)?;
    let test = |sums: &[f64; WIDTH]| {
        let [people, product, square, promised, promised_square, with_level, with_tilt, rest @ ..] =
            *sums;
        let (item, with_slopes) = (ItemSums::read(&rest), [with_level, with_tilt]);
        let explained = |by| inverse_form(item.products, with_slopes, by).0;
        let variance = square - explained(with_slopes);
        let spread_of_promise = promised_square / people - (promised / people).powi(2);
        let stray = if variance > 0.0 { spread_of_promise / 2.0 } else { 0.0 };
        Association::new(people, product - explained(item.slopes), variance + stray)
    };
    Ok(sums.as_chunks().0.iter().map(test).collect())
}
