//! M2, the test of a model against the answers' one-way and two-way margins (Maydeu-Olivares and
//! Joe, 2006). It keeps its level and its power where nearly every pattern is unique.
//!
//! The *margins* are each item's share of each category but the lowest, and each pair's mean product
//! of scores, as in Cai and Monroe's C2. With `e` their residuals, `Σ` the covariance of those and
//! `Δ` their derivatives, M2 is the squared length of what `Σ^-½ Δ` leaves unexplained of `Σ^-½ e`.
//!
//! A margin is summed over those who answered its items, so an entry of `Σ` is the covariance for
//! one person times the people who count in both margins. Each group has margins of its own, but
//! small groups are added together.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Accum, Mat, Par, Side};

use super::booklets::{Booklet, booklets, category};
use super::directions::Directions;
use super::residuals::FEWEST;
use super::states::States;
use super::{Part, score};
use crate::model::Model;
use crate::parameters::Reduced;
use crate::runtime::Control;
use crate::{Error, Result, add_scaled, dot, error::fail, parallel};

/// The most margins of one group: those of 109 binary items.
const MAX_MARGINS: usize = 6000;
/// The most states, multiply-adds for one covariance, and derivatives.
const MAX_STATES: usize = 1 << 15;
const MAX_WORK: usize = 1 << 36;
const MAX_DERIVATIVES: usize = 1 << 26;
/// Groups with fewer people share their margins.
const SMALL_GROUP: f64 = 100.0;

/// The fit to the margins.
#[derive(Debug, Clone, Copy)]
pub struct MarginFit {
    /// M2.
    pub statistic: f64,
    /// The margins, less the directions in which the parameters move them.
    pub df: usize,
    /// The root mean square of the differences between observed and expected correlations.
    pub srmsr: f64,
}

/// A function of the answer to one item.
struct Feature {
    item: usize,
    /// Its value for each category.
    values: Vec<f64>,
}

/// The features, of which the first are the items' scores, and those that each margin multiplies.
struct Layout {
    features: Vec<Feature>,
    margins: Vec<(usize, Option<usize>)>,
}

impl Layout {
    /// The margins that enough people answered, given those who answered each two items.
    fn new(model: &Model, together: &[f64], everyone: f64) -> Self {
        let items = &model.design().items;
        let is_seen =
            |one, other| together[one * items.len() + other] >= FEWEST.min(everyone - 1e-6);
        let (mut features, mut margins) = (Vec::new(), Vec::new());
        for (item, own) in items.iter().enumerate() {
            let values = (0..own.categories).map(|category| score(own.right, category)).collect();
            features.push(Feature { item, values });
        }
        for (item, own) in items.iter().enumerate().filter(|&(item, _)| is_seen(item, item)) {
            for wanted in 1..own.categories {
                margins.push((features.len(), None));
                let values = (0..own.categories).map(|at| f64::from(at == wanted)).collect();
                features.push(Feature { item, values });
            }
            let earlier = (0..item).filter(|&other| is_seen(item, other));
            margins.extend(earlier.map(|other| (item, Some(other))));
        }
        Self { features, margins }
    }

    fn items(&self, (first, second): (usize, Option<usize>)) -> [usize; 2] {
        let item = self.features[first].item;
        [item, second.unwrap_or(item)]
    }
}

fn product(one: &[f64], other: &[f64]) -> Vec<f64> {
    one.iter().zip(other).map(|(one, other)| one * other).collect()
}

/// What the model expects of one person of a group.
struct Expected<'a> {
    model: &'a Model,
    layout: &'a Layout,
    states: States,
    /// By item and category, the chance in each state.
    chances: Vec<Vec<Vec<f64>>>,
    /// Each feature's mean in each state.
    means: Vec<Vec<f64>>,
}

impl<'a> Expected<'a> {
    fn new(model: &'a Model, layout: &'a Layout, states: States) -> Self {
        let items = 0..model.design().items.len();
        let chances = items.map(|item| states.chances(model, item)).collect();
        let mut expected = Self { model, layout, states, chances, means: Vec::new() };
        let means = layout.features.iter().map(|at| expected.by_state(at.item, &at.values));
        expected.means = means.collect();
        expected
    }

    /// The mean in each state of what has the given value for each category of an item.
    fn by_state(&self, item: usize, values: &[f64]) -> Vec<f64> {
        let mut means = vec![0.0; self.states.len()];
        let terms = values.iter().zip(&self.chances[item]);
        terms.for_each(|(&value, chances)| add_scaled(&mut means, value, chances));
        means
    }

    fn margin(&self, (first, second): (usize, Option<usize>)) -> Vec<f64> {
        let first = &self.means[first];
        second.map_or_else(|| first.clone(), |second| product(first, &self.means[second]))
    }

    /// The covariance within each state of two features of one item.
    fn within(&self, one: usize, other: usize) -> Vec<f64> {
        let [first, second] = [one, other].map(|at| &self.layout.features[at]);
        let mut both = self.by_state(first.item, &product(&first.values, &second.values));
        add_scaled(&mut both, -1.0, &product(&self.means[one], &self.means[other]));
        both
    }

    /// The correlation of two items' scores.
    fn correlation(&self, one: usize, other: usize) -> f64 {
        let mean = |values: &[f64]| dot(&self.states.prior, values);
        let between = |one: usize, other: usize| {
            let (one, other) = (&self.means[one], &self.means[other]);
            mean(&product(one, other)) - mean(one) * mean(other)
        };
        let variance = |at| between(at, at) + mean(&self.within(at, at));
        between(one, other) / (variance(one) * variance(other)).sqrt()
    }

    /// The margins' means, and the lower triangle of their covariance. That is the covariance of
    /// their means across states, and for margins that share an item also one within states.
    fn moments(&self, control: &Control) -> Result<(Vec<f64>, Mat<f64>)> {
        let (margins, prior) = (&self.layout.margins, &self.states.prior);
        let roots: Vec<_> = prior.iter().map(|p| p.sqrt()).collect();
        let (mut means, mut centred) = (Vec::new(), Mat::zeros(prior.len(), margins.len()));
        for (at, &margin) in margins.iter().enumerate() {
            let values = self.margin(margin);
            means.push(dot(prior, &values));
            for (state, out) in centred.col_as_slice_mut(at).iter_mut().enumerate() {
                *out = roots[state] * (values[state] - means[at]);
            }
        }
        let mut covariance = Mat::zeros(margins.len(), margins.len());
        let (lower, whole) = (BlockStructure::TriangularLower, BlockStructure::Rectangular);
        let across = centred.transpose();
        matmul(&mut covariance, lower, Accum::Add, across, whole, &centred, whole, 1.0, Par::Seq);

        // For each item, its margins: their place, their feature of it, and their other feature.
        let mut sharing = vec![Vec::new(); self.chances.len()];
        for (at, &(first, second)) in margins.iter().enumerate() {
            sharing[self.layout.features[first].item].push((at, first, second));
            if let Some(second) = second {
                sharing[second].push((at, second, Some(first)));
                let both = product(&self.within(first, first), &self.within(second, second));
                covariance[(at, at)] += dot(prior, &both);
            }
        }
        let ones = vec![1.0; prior.len()];
        let rest = |feature: Option<usize>| feature.map_or(&ones, |at| &self.means[at]);
        for sharers in &sharing {
            control.check()?;
            for (place, &(row, feature, beside)) in sharers.iter().enumerate() {
                let weights = product(prior, rest(beside));
                for run in sharers[..=place].chunk_by(|one, other| one.1 == other.1) {
                    let weights = product(&weights, &self.within(feature, run[0].1));
                    for &(column, _, beside) in run {
                        covariance[(row, column)] += dot(&weights, rest(beside));
                    }
                }
            }
        }
        Ok((means, covariance))
    }

    /// The derivatives of a margin's `mean` by the parameters.
    fn slopes(&self, margin: (usize, Option<usize>), directions: &Directions) -> Vec<f64> {
        let (design, States { prior, classes, cells }) = (self.model.design(), &self.states);
        let mut slopes = vec![0.0; directions.n_parameters];
        let values = self.margin(margin);
        let mean = dot(prior, &values);
        for (state, cells) in cells.iter().enumerate() {
            let excess = prior[state] * (values[state] - mean);
            for &(cell, share) in cells {
                directions.sensitivities.add(cell, share * excess, &mut slopes);
            }
        }
        let (first, second) = margin;
        for (own, beside) in [(first, second)].into_iter().chain(second.map(|at| (at, Some(first))))
        {
            let Feature { item, values } = &self.layout.features[own];
            let table = design.table(*item);
            let mut by_class = vec![0.0; table.len() / values.len()];
            for (state, &class) in classes[*item].iter().enumerate() {
                let rest = beside.map_or(1.0, |at| self.means[at][state]);
                by_class[usize::from(class)] += prior[state] * rest;
            }
            let counts = by_class.iter().flat_map(|share| values.iter().map(move |at| share * at));
            for (cell, count) in table.zip(counts).filter(|(_, count)| *count != 0.0) {
                directions.sensitivities.add(cell, count * self.model.cells()[cell], &mut slopes);
            }
        }
        slopes
    }
}

/// A group's answers, summed over people.
struct Observed<'a> {
    part: &'a Part,
    booklets: Vec<Booklet>,
    /// For each item, the people in each category.
    categories: Vec<Vec<f64>>,
    /// For each item and other, over those who answered both: the people, the score on the first,
    /// its square, and the product of the scores.
    pairs: [Vec<f64>; 4],
}

impl<'a> Observed<'a> {
    fn new(model: &Model, part: &'a Part, control: &Control) -> Result<Self> {
        let (items, data) = (&model.design().items, &part.1);
        let (n, booklets) = (items.len(), booklets("M2", model.design(), part)?);
        let mut categories: Vec<_> = items.iter().map(|item| vec![0.0; item.categories]).collect();
        let [mut people, mut sums, mut squares, mut products] = [(); 4].map(|()| vec![0.0; n * n]);
        let mut scores = vec![0.0; n];
        for booklet in &booklets {
            control.check()?;
            let (mut own_sums, mut own_squares) = (vec![0.0; n], vec![0.0; n]);
            for &pattern in &booklet.patterns {
                let weight = data.weights()[pattern];
                scores.fill(0.0);
                data.for_each_answer(pattern, |answer| {
                    let item = answer.item as usize;
                    scores[item] = score(items[item].right, category(answer));
                    categories[item][category(answer)] += weight;
                });
                for &item in booklet.items.iter().filter(|&&item| scores[item] > 0.0) {
                    own_sums[item] += weight * scores[item];
                    own_squares[item] += weight * scores[item] * scores[item];
                    add_scaled(&mut products[item * n..], weight * scores[item], &scores[..item]);
                }
            }
            let mut asked = vec![0.0; n];
            booklet.items.iter().for_each(|&item| asked[item] = 1.0);
            for &item in &booklet.items {
                add_scaled(&mut people[item * n..], booklet.people, &asked);
                add_scaled(&mut sums[item * n..], own_sums[item], &asked);
                add_scaled(&mut squares[item * n..], own_squares[item], &asked);
            }
        }
        Ok(Self { part, booklets, categories, pairs: [people, sums, squares, products] })
    }

    /// The people who count in a margin, and their sum of it.
    fn margin(&self, layout: &Layout, margin: (usize, Option<usize>)) -> (f64, f64) {
        let [item, other] = layout.items(margin);
        let place = item * self.categories.len() + other;
        let sum = match margin {
            (feature, None) => dot(&layout.features[feature].values, &self.categories[item]),
            _ => self.pairs[3][place],
        };
        (self.pairs[0][place], sum)
    }

    /// The correlation of an item's score with an earlier one's. NaN if either never varies.
    fn correlation(&self, item: usize, other: usize) -> f64 {
        let (n, [people, sums, squares, products]) = (self.categories.len(), &self.pairs);
        let (there, back) = (item * n + other, other * n + item);
        let spread = |at: usize| squares[at] - sums[at] * sums[at] / people[at];
        if spread(there).min(spread(back)) < 1e-9 {
            return f64::NAN;
        }
        (products[there] - sums[there] * sums[back] / people[there])
            / (spread(there) * spread(back)).sqrt()
    }

    /// Multiplies each covariance of two margins by the people who count in both.
    fn scale(&self, layout: &Layout, covariance: &mut Mat<f64>, control: &Control) -> Result<()> {
        // Booklets with equally many people share a word, in which each has a bit.
        let mut sorted: Vec<_> = self.booklets.iter().collect();
        sorted.sort_by(|one, other| one.people.total_cmp(&other.people));
        let alike = sorted.chunk_by(|one, other| one.people == other.people);
        let words: Vec<_> = alike.flat_map(|run| run.chunks(64)).collect();
        let mut asked = vec![vec![0u64; words.len()]; self.categories.len()];
        for (word, booklets) in words.iter().enumerate() {
            for (bit, booklet) in booklets.iter().enumerate() {
                booklet.items.iter().for_each(|&item| asked[item][word] |= 1 << bit);
            }
        }
        let both = |&margin: &(usize, Option<usize>)| -> Vec<u64> {
            let [one, other] = layout.items(margin).map(|item| &asked[item]);
            one.iter().zip(other).map(|(one, other)| one & other).collect()
        };
        let counted: Vec<_> = layout.margins.iter().map(both).collect();
        let people: Vec<_> = words.iter().map(|booklets| booklets[0].people).collect();
        parallel::try_each(covariance.col_iter_mut().enumerate(), |(at, column)| {
            for (out, other) in column.iter_mut().zip(&counted).skip(at) {
                let shared = counted[at].iter().zip(other).map(|(a, b)| (a & b).count_ones());
                *out *= shared.zip(&people).map(|(n, each)| f64::from(n) * each).sum::<f64>();
            }
            control.check()
        })
    }
}

/// The derivatives of the margins of some groups together, with their residuals as a last column,
/// turned so that the residuals are independent with a variance of 1. `gaps` gains each pair's
/// people and difference in correlation.
fn whitened(
    model: &Model,
    groups: &[&Observed],
    directions: &Directions,
    gaps: &mut Vec<(f64, f64)>,
    control: &Control,
) -> Result<Mat<f64>> {
    let mut together = vec![0.0; model.design().items.len().pow(2)];
    groups.iter().for_each(|group| add_scaled(&mut together, 1.0, &group.pairs[0]));
    let everyone = groups.iter().map(|group| group.part.1.total_weight()).sum();
    let layout = Layout::new(model, &together, everyone);
    let (n, last) = (layout.margins.len(), directions.len());
    if n > MAX_MARGINS || n * last > MAX_DERIVATIVES {
        fail!(
            TooLarge,
            "M2 takes up to {MAX_MARGINS} margins and {MAX_DERIVATIVES} derivatives of them, and \
             here there are {n} margins and {last} parameters. check_pairs tests the pairs one by one"
        );
    }
    let (mut sums, mut covariance) = (Mat::zeros(n, last + 1), None::<Mat<f64>>);
    for observed in groups {
        let limit = MAX_STATES.min(MAX_WORK / (n * n).max(1));
        let states = States::for_purpose("M2", limit, model, observed.part.0, control)?;
        let expected = Expected::new(model, &layout, states);
        let (means, mut own) = expected.moments(control)?;
        observed.scale(&layout, &mut own, control)?;
        covariance = Some(covariance.into_iter().fold(own, |own, earlier| own + earlier));
        for (row, &margin) in layout.margins.iter().enumerate() {
            control.check()?;
            let (people, sum) = observed.margin(&layout, margin);
            let slopes = expected.slopes(margin, directions);
            for (column, slope) in directions.along(&slopes).enumerate() {
                sums[(row, column)] += people * slope;
            }
            sums[(row, last)] += sum - people * means[row];
            if let (item, Some(other)) = margin {
                let gap = observed.correlation(item, other) - expected.correlation(item, other);
                gaps.extend(gap.is_finite().then_some((people, gap)));
            }
        }
    }
    // A rate of 0 or 1 makes some margins constant or equal. The ridge stands for a rounding error.
    let mut covariance = covariance.expect("there is a group");
    (0..n).for_each(|at| covariance[(at, at)] += 1e-11 * everyone);
    let factor = covariance.llt(Side::Lower).map_err(|error| {
        Error::Model(format!("the covariance of the margins could not be factored: {error:?}"))
    })?;
    solve_lower_triangular_in_place(factor.L(), sums.as_mut(), Par::Seq);
    Ok(sums)
}

/// The squared length of what the other columns leave of the last, and their rank. This is Gram and
/// Schmidt's process, which takes next the column of which most is left.
fn unexplained(mut columns: Vec<Vec<f64>>, control: &Control) -> Result<(f64, usize)> {
    const NOTHING_LEFT: f64 = 1e-9;
    let length = |column: &[f64]| dot(column, column).sqrt();
    let mut residual = columns.pop().expect("the residuals are a column");
    let mut lengths: Vec<_> = columns.iter().map(|column| length(column)).collect();
    lengths.sort_by(f64::total_cmp);
    // A column of rounding errors must not be scaled up to a direction.
    let least = lengths.get(lengths.len() * 3 / 4).map_or(0.0, |typical| 1e-3 * typical);
    for column in &mut columns {
        let scale = length(column).max(least).max(f64::MIN_POSITIVE);
        column.iter_mut().for_each(|value| *value /= scale);
    }
    let mut rank = 0;
    while !columns.is_empty() {
        control.check()?;
        let mut unit = columns.swap_remove(crate::arg_max(columns.iter().map(|at| length(at))));
        let left = length(&unit);
        if left < NOTHING_LEFT {
            break;
        }
        unit.iter_mut().for_each(|value| *value /= left);
        for column in columns.iter_mut().chain([&mut residual]) {
            let along = dot(column, &unit);
            add_scaled(column, -along, &unit);
        }
        rank += 1;
    }
    Ok((dot(&residual, &residual), rank))
}

/// M2 of a `model` whose parameters were estimated in the space `fitted`.
pub fn margin_fit(
    model: &Model,
    fitted: &Reduced,
    parts: &[Part],
    control: &Control,
) -> Result<MarginFit> {
    super::residuals::n_pairs(model.design().items.len())?;
    let directions = Directions::of_fit(fitted, model.values());
    let peopled = parts.iter().filter(|part| part.1.total_weight() > 0.0);
    let groups = peopled.map(|part| Observed::new(model, part, control));
    let groups = groups.collect::<Result<Vec<_>>>()?;
    let (small, large): (Vec<_>, Vec<_>) =
        groups.iter().partition(|group| group.part.1.total_weight() < SMALL_GROUP);
    let (mut columns, mut gaps) = (vec![Vec::new(); directions.len() + 1], Vec::new());
    for groups in large.chunks(1).chain([&small[..]]).filter(|groups| !groups.is_empty()) {
        let block = whitened(model, groups, &directions, &mut gaps, control)?;
        if (columns[0].len() + block.nrows()) * columns.len() > MAX_DERIVATIVES {
            fail!(TooLarge, "M2 of these groups passes the limit of {MAX_DERIVATIVES} derivatives");
        }
        for (at, column) in columns.iter_mut().enumerate() {
            column.extend(block.col_as_slice(at));
        }
    }
    let n_margins = columns[0].len();
    let (statistic, rank) = unexplained(columns, control)?;
    if rank >= n_margins {
        fail!(
            Model,
            "M2 has no degrees of freedom here: the parameters can reproduce all {n_margins} \
             margins that enough people answered. With so few items, use goodness_of_fit"
        );
    }
    let people: f64 = gaps.iter().map(|gap| gap.0).sum();
    let squares: f64 = gaps.iter().map(|(people, gap)| people * gap * gap).sum();
    Ok(MarginFit { statistic, df: n_margins - rank, srmsr: (squares / people.max(1e-9)).sqrt() })
}
