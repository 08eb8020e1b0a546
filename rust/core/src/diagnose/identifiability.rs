//! Local identifiability: the rank of the Jacobian of the pattern probabilities.
//!
//! A row of that Jacobian, divided by its pattern's probability, is the pattern's score. So the
//! scores of enough simulated people span the same space as all the rows, and no list of patterns
//! is needed. The rank is taken at a random typical point, which gives its generic value.

use faer::linalg::matmul::triangular::{BlockStructure, matmul};
use faer::{Accum, Mat, MatRef, Par};

use crate::engine::{Counts, Want};
use crate::estimate::eigen;
use crate::model::Model;
use crate::parameters::{Chart, Constraints, Role};
use crate::runtime::{Control, random};
use crate::{Result, error::fail, parallel};

/// The most free parameters, and the most items, for which the rank is found. In a deep curriculum
/// simulated people would seldom reach the last topics, which would then look unidentified.
const MAX_PARAMETERS: usize = 2600;
const MAX_ITEMS: usize = 150;
/// An eigenvalue of the scores' correlations below this counts as zero.
const ZERO: f64 = 1e-10;

/// What complete answers, one to each item, can determine.
#[derive(Debug, Clone)]
pub struct Identifiability {
    /// The number of free parameters.
    pub n_parameters: usize,
    /// The number of directions among them that change the answers' distribution.
    pub rank: usize,
    /// For each other direction, the parameters that change along it.
    pub trade_offs: Vec<Vec<usize>>,
}

/// Sparse vectors that span the same space as `vectors`, by Gauss-Jordan elimination. Pivots are
/// sought among the columns in `order`.
fn echelon(mut vectors: Vec<Vec<f64>>, order: impl Iterator<Item = usize>) -> Vec<Vec<f64>> {
    let mut done = 0;
    for column in order {
        let pivot =
            done + crate::arg_max(vectors[done..].iter().map(|vector| vector[column].abs()));
        if done < vectors.len() && vectors[pivot][column].abs() > 1e-4 {
            vectors.swap(done, pivot);
            let unit: Vec<_> =
                vectors[done].iter().map(|value| value / vectors[done][column]).collect();
            vectors.iter_mut().for_each(|vector| {
                let factor = -vector[column];
                crate::add_scaled(vector, factor, &unit);
            });
            vectors[done] = unit;
            done += 1;
        }
    }
    vectors.truncate(done);
    vectors
}

/// Finds the rank under the given `constraints`, or refuses a model that is too large for that.
pub fn identifiability(
    model: &Model,
    constraints: &Constraints,
    control: &Control,
) -> Result<Identifiability> {
    let design = model.design();
    let mut constraints = Constraints { informative: false, ..constraints.clone() };
    // Whether an effect is identified depends on the covariates, which simulated people lack.
    let free = |at: &&usize| constraints.bounds.iter().all(|bound| bound.0 != **at);
    let held: Vec<_> =
        design.shifts.effects.iter().filter(free).map(|&at| (at, 0.0, 0.0)).collect();
    constraints.bounds.extend(held);
    let reduced = design.space.constrain(&constraints)?;
    let (space, n_parameters) = (&reduced.space, reduced.space.dimension());
    if n_parameters > MAX_PARAMETERS || design.items.len() > MAX_ITEMS {
        fail!(
            TooLarge,
            "the rank was not tested: that is done for up to {MAX_PARAMETERS} parameters and \
             {MAX_ITEMS} items, and this model has {n_parameters} and {}",
            design.items.len()
        );
    }
    let values = space.draw(true, &mut random(0, 0));
    let generic = Model::with_values(design.clone(), reduced.expand(&values))?;
    let chart = Chart::new(space, &values, generic.cells());
    let n = chart.origin.len();

    const BATCH: usize = 1024;
    let batches = (16 * n + 2000).div_ceil(BATCH * design.priors.len());
    let mut products = Mat::zeros(n, n);
    for (group, batch) in
        (0..design.priors.len()).flat_map(|group| (0..batches).map(move |batch| (group, batch)))
    {
        let data = generic.simulate_responses(BATCH, group, batch as u64, control)?;
        let factors = design.factors(generic.cells(), &data);
        let patterns: Vec<_> = (0..data.n_patterns() as u32).collect();
        let mut scores = vec![0.0; patterns.len() * n];
        parallel::try_each(
            patterns.chunks(64).zip(scores.chunks_mut(64 * n.max(1))),
            |(patterns, scores)| {
                generic.for_each_posterior(
                    (&data, group),
                    patterns,
                    &factors.0,
                    Want::COUNTS,
                    |at, answers, posterior| {
                        let (mut counts, mut cells) =
                            (Counts::default(), vec![0.0; space.n_cells()]);
                        counts.add_person(
                            1.0,
                            answers,
                            posterior,
                            design.engine.probes(),
                            &factors.0,
                        );
                        design.gather(&counts, group, &data, &factors, &mut cells);
                        scores[at * n..][..n].copy_from_slice(&chart.gradient(
                            &chart.origin,
                            &values,
                            &cells,
                        ));
                    },
                )
            },
        )?;
        let (scores, whole) = (
            MatRef::from_column_major_slice(&scores, n, patterns.len()),
            BlockStructure::Rectangular,
        );
        matmul(
            &mut products,
            BlockStructure::TriangularLower,
            Accum::Add,
            scores,
            whole,
            scores.transpose(),
            whole,
            1.0,
            Par::Seq,
        );
    }
    let largest = (0..n).map(|at| products[(at, at)]).fold(0.0, f64::max);
    let sizes: Vec<_> = (0..n)
        .map(|at| products[(at, at)].max(1e-14 * largest).max(f64::MIN_POSITIVE).sqrt())
        .collect();
    let (eigenvalues, directions) = eigen(Mat::from_fn(n, n, |row, column| {
        products[(row, column)] / (sizes[row] * sizes[column])
    }))?;
    let flat = eigenvalues.iter().take_while(|&&eigenvalue| eigenvalue < ZERO).count();

    // Each flat direction as relative changes of the parameters, to a common size.
    let relative = |direction: &Vec<f64>| {
        let direction: Vec<_> =
            direction.iter().zip(&sizes).map(|(step, size)| step / size * largest.sqrt()).collect();
        let speeds = chart.velocity(&direction).into_iter().zip(space.parameters()).zip(&values);
        speeds
            .map(
                |((speed, parameter), value)| {
                    if parameter.role == Role::Share { speed / value.sqrt() } else { speed }
                },
            )
            .collect()
    };
    let is_share = |&at: &usize| space.parameters()[at].role == Role::Share;
    let order =
        (0..values.len()).filter(|at| !is_share(at)).chain((0..values.len()).filter(is_share));
    let involved = |vector: Vec<f64>| {
        (0..reduced.places.len()).filter(|&at| vector[reduced.places[at]].abs() > 1e-5).collect()
    };
    let trade_offs = echelon(directions[..flat].iter().map(relative).collect(), order)
        .into_iter()
        .map(involved)
        .collect();
    Ok(Identifiability { n_parameters, rank: n - flat, trade_offs })
}
