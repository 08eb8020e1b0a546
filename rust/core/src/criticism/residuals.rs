//! Score tests of single items and of pairs, from residuals in the hidden state.
//!
//! With `r` an item's score less its mean in the true state, the model says that `r` is unrelated
//! to another item's `r`, and to anything about the state. The statistics are sums over people of
//! the posterior means of such products. `E[g(i) h(j)]` takes one inference for each item `i`, with
//! its factor *tilted* by `g`: the evidence then gives `E[g]`, and the marginals give `h` for all `j`.

use super::{Evidence, Part, inverse_form, sum_over, totals};
use crate::check::chi_squared_tail;
use crate::engine::{Factors, Inference, Want};
use crate::model::{Design, Model};
use crate::responses::Answer;
use crate::runtime::Control;
use crate::{Result, add_scaled, error::fail};

/// The most items for a table of all pairs.
pub const MAX_PAIRED: usize = 2500;
/// With fewer people than this, a normal distribution says too little about a sum.
pub const FEWEST: f64 = 30.0;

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
    fn new(n: f64, sum: f64, variance: f64) -> Self {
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

/// The number of pairs among a design's items, if that is within the limit.
pub(super) fn n_pairs(design: &Design) -> Result<usize> {
    let n = design.items.len();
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
            for (out, class) in terms.iter_mut().zip(evidence.classes(answer.item)) {
                let (mean, variance) = evidence.moments[class];
                *out = match term {
                    Term::Residual => sum - n * mean,
                    Term::Square => (sum - n * mean).powi(2),
                    Term::Variance => n * variance,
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
fn sum_people(
    (model, parts): (&Model, &[Part]),
    (terms, len): (&[Term], usize),
    control: &Control,
    add: impl Fn(&[Tilted], &Person, &mut [f64]) + Sync,
) -> Result<Vec<f64>> {
    let mut total = vec![0.0; len];
    for part in parts {
        let (evidence, data) = (Evidence::new(model, part), &*part.1);
        let tilts: Vec<_> = terms.iter().map(|&term| Tilted::new(&evidence, term)).collect();
        let sums = sum_over(&data.weighted_patterns(), len, control, |patterns, sums| {
            evidence.posteriors(patterns, |at, answers, posterior| {
                let slopes = |&answer: &Answer| {
                    evidence.slopes(answer.item, totals(model.design(), data, answer), posterior)
                };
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

/// For each pair, and each of `terms`: the people, and the sums of the product and of its square.
fn pair_sums(model: &Model, parts: &[Part], terms: &[Term], control: &Control) -> Result<Vec<f64>> {
    let len = n_pairs(model.design())? * terms.len() * 3;
    sum_people((model, parts), (terms, len), control, |tilts, person, sums| {
        for (term, tilted) in tilts.iter().enumerate() {
            tilted.products(person, 1, |at, products| {
                for &earlier in &person.answers[..at] {
                    let product = tilted.mean(earlier, products);
                    let row = pair(person.answers[at].item, earlier.item) * terms.len() + term;
                    let terms = [1.0, product, product * product];
                    add_scaled(&mut sums[3 * row..], person.weight, &terms);
                }
            });
        }
    })
}

/// Whether the residuals of each pair of items go together, in the order of [`pair`].
///
/// The variance is the larger of the sum of squares and the observed information. The first alone
/// is too small when double errors are rare, and the second is biased in an adaptive test.
pub fn pairs(model: &Model, parts: &[Part], control: &Control) -> Result<Vec<Association>> {
    let sums = pair_sums(model, parts, &[Term::Residual, Term::Square, Term::Variance], control)?;
    let test = |&[n, sum, squares, _, both_squared, _, _, both_variances, _]: &[f64; 9]| {
        Association::new(n, sum, squares + (both_variances - both_squared).max(0.0))
    };
    Ok(sums.as_chunks().0.iter().map(test).collect())
}

/// The generalised dimensionality discrepancy: the mean absolute covariance of the residuals, over
/// the pairs that someone answered.
pub(super) fn dimensionality(model: &Model, parts: &[Part], control: &Control) -> Result<f64> {
    let sums = pair_sums(model, parts, &[Term::Residual], control)?;
    let answered = sums.chunks(3).filter(|sums| sums[0] > 0.0);
    Ok(answered.clone().map(|sums| sums[1].abs() / sums[0]).sum::<f64>() / answered.count() as f64)
}

/// Whether each item's residual goes with the score that the state promises on the other items.
/// What a change in the item's own parameters could explain is taken out.
///
/// Where errors are rare, a sample can lack the very answers that make up the variance. So that of
/// half a stray answer is added, by a person whose promise is as far from the mean as is typical.
pub fn items(model: &Model, parts: &[Part], control: &Control) -> Result<Vec<Association>> {
    const WIDTH: usize = 12;
    let n = model.design().items.len();
    let add = |tilts: &[Tilted], person: &Person, sums: &mut [f64]| {
        let evidence = tilts[0].evidence;
        let promise = |weights: &[f64], item: u32| {
            let term = |class: usize| weights[class] * evidence.moments[class].0;
            let all: f64 = (0..evidence.moments.len()).map(term).sum();
            (all - evidence.classes(item).map(term).sum::<f64>()) / (n - 1).max(1) as f64
        };
        tilts[0].products(person, 0, |at, products| {
            let (item, [a, b]) = (person.answers[at].item, person.slopes[at]);
            let (t, p) = (promise(products, item), promise(&person.marginals, item));
            let terms: [_; WIDTH] =
                [1.0, t, a, b, p, t * t, t * a, t * b, a * a, a * b, b * b, p * p];
            add_scaled(&mut sums[item as usize * WIDTH..], person.weight, &terms);
        });
    };
    let sums = sum_people((model, parts), (&[Term::Residual], n * WIDTH), control, add)?;
    let test = |&[n, t, a, b, p, tt, ta, tb, aa, ab, bb, pp]: &[f64; WIDTH]| {
        let explained = |by| inverse_form([aa, ab, bb], [ta, tb], by).0;
        let variance = tt - explained([ta, tb]);
        let stray = if variance > 0.0 { (pp - p * p / n) / n / 2.0 } else { 0.0 };
        Association::new(n, t - explained([a, b]), variance + stray)
    };
    Ok(sums.as_chunks().0.iter().map(test).collect())
}
