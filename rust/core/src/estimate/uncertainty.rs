//! Standard errors from the observed information, and the bootstrap.
//!
//! That information is the derivative of the exact gradient, by central differences in a
//! [`Chart`]. There its eigenvalues are the shares of the complete-data information that the
//! answers retain, so one threshold tells a flat direction in any model.

use faer::{Mat, MatRef, Side};

use super::information::{MAX_PRODUCTS, Products};
use super::{EStep, Limits, Objective, Options, Point, Problem};
use crate::parameters::{Chart, Role};
use crate::runtime::{Control, random};
use crate::{Error, Result, error::fail, parallel};

/// The most free parameters for an information matrix, which takes two passes for each.
pub const MAX_INFORMATION: usize = 3000;
/// The most refits in a bootstrap.
const MAX_REFITS: usize = 100_000;
/// An eigenvalue below this is a direction that the data do not determine.
const FLAT: f64 = 2e-6;
/// Fewer expected observations than this determine a parameter only weakly.
const FEW: f64 = 10.0;

/// A probability with a larger variance has an interval that covers every value, and says nothing.
const WIDEST: f64 = 0.25;

/// How estimates would vary from sample to sample.
#[derive(Debug, Clone)]
pub struct Covariance {
    /// What is known of each estimate.
    pub status: Vec<Status>,
    /// Independent errors of all parameters. Their products with themselves sum to the matrix.
    pub errors: Vec<Vec<f64>>,
}

impl Covariance {
    /// The matrix's diagonal.
    pub fn variances(&self) -> Vec<f64> {
        let mut variances = vec![0.0; self.status.len()];
        for error in &self.errors {
            variances.iter_mut().zip(error).for_each(|(sum, error)| *sum += error * error);
        }
        variances
    }
}

/// From the independent `errors` of a covariance `V`, those of `V filling V`.
fn sandwich(errors: &[Vec<f64>], filling: &[f64]) -> Result<Vec<Vec<f64>>> {
    let n = filling.len().isqrt();
    let bread = Mat::from_fn(n, errors.len(), |row, at| errors[at][row]);
    let inner = bread.transpose() * MatRef::from_column_major_slice(filling, n, n) * &bread;
    let (sizes, mixtures) = eigen(inner)?;
    let root = Mat::from_fn(sizes.len(), sizes.len(), |row, at| {
        mixtures[at][row] * sizes[at].max(0.0).sqrt()
    });
    Ok((bread * root).col_iter().map(|column| column.iter().copied().collect()).collect())
}

/// How the information in the answers is estimated.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Information {
    /// As the curvature of the log-likelihood, which takes two passes for each parameter.
    Observed,
    /// As the [`Products`] of people's scores, which take the time of a few passes. For many people
    /// under a true model, the two agree.
    Products,
}

/// What is known about the estimate of a parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    /// Nothing speaks against it.
    Ok,
    /// It was not estimated.
    Fixed,
    /// No answer bears on it, so it kept its value.
    Unanswered,
    /// It lies on one of its bounds.
    Boundary,
    /// It is held where its item stops being informative.
    Uninformative,
    /// Few answers bear on it.
    Weak,
    /// Other values, with other parameters changed to match, fit just as well.
    Unidentified,
}

impl Status {
    /// Every status, in the order of their codes.
    pub const ALL: [Self; 7] = [
        Self::Ok,
        Self::Fixed,
        Self::Unanswered,
        Self::Boundary,
        Self::Uninformative,
        Self::Weak,
        Self::Unidentified,
    ];

    /// Its name in tables.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

impl Problem {
    pub(super) fn status(&self, point: &Point) -> Vec<Status> {
        let space = &self.reduced.space;
        let exposure = space.exposure(&point.values, &point.counts);
        let of = |(at, parameter): (usize, &crate::parameters::Parameter)| {
            let distance =
                (point.values[at] - parameter.bounds.0).min(parameter.bounds.1 - point.values[at]);
            let saturated = parameter.role == Role::Coefficient && point.values[at].abs() > 15.0;
            match exposure[at] {
                _ if parameter.is_fixed() => Status::Fixed,
                n if saturated || (distance * n.max(1.0) < 1e-3) => Status::Boundary,
                n if n < FEW => Status::Weak,
                _ => Status::Ok,
            }
        };
        let mut status: Vec<_> = space.parameters().iter().enumerate().map(of).collect();
        for at in space.tight_orders(&point.values).into_iter().flat_map(<[usize; 2]>::from) {
            status[at] =
                if status[at] == Status::Fixed { Status::Fixed } else { Status::Uninformative };
        }
        let mut status = self.reduced.expand(&status);
        self.idle.iter().for_each(|&at| status[at] = Status::Unanswered);
        status
    }

    /// The observed information near `values`, and the maximum at which it was taken.
    fn observed(values: Vec<f64>, objective: Objective) -> Result<(Point, Vec<f64>)> {
        const STEP: f64 = 1e-3;
        // Away from the exact maximum, a flat ridge would look slightly curved.
        let max_iter = 300 + objective.space.dimension();
        let limits = Limits { accelerate: true, max_iter, tol: 1e-11 };
        let point = objective.climb(values, limits)?.point;
        let chart = Chart::new(objective.space, &point.values, &point.counts);
        let n = chart.origin.len();
        let gradient = |axis: usize, step: f64| -> Result<Vec<f64>> {
            let mut there = chart.origin.clone();
            there[axis] += step;
            let moved = objective.evaluate(chart.unordered_values(&there))?;
            Ok(chart.gradient(&there, &moved.values, &moved.counts))
        };
        let both = |axis| Ok((gradient(axis, -STEP)?, gradient(axis, STEP)?));
        let pairs = parallel::try_map(0..n, both)?;
        let fall = |axis: usize, at: usize| (pairs[axis].0[at] - pairs[axis].1[at]) / (2.0 * STEP);
        let mean = |at: usize| (fall(at / n, at % n) + fall(at % n, at / n)) / 2.0;
        Ok((point, (0..n * n).map(mean).collect()))
    }

    /// The kind of information to use, if it is within reach.
    fn information(&self, wanted: Option<Information>) -> Result<Information> {
        /// The cycles that the observed information may take where there is a choice.
        const BUDGET: f64 = 2e10;
        /// About the passes that it takes to reach the exact maximum first.
        const CLIMB: f64 = 100.0;
        let n = self.reduced.space.dimension();
        let n_patterns = self.data.cost_of_scores().map(|cost| cost.0);
        let pass = self.data.size().max(self.data.cost());
        let is_dear = n > MAX_INFORMATION || (2.0 * n as f64 + CLIMB) * pass > BUDGET;
        // The products of few people's scores overstate the errors, by a few percent at this ratio.
        let is_better = is_dear && n_patterns.is_some_and(|patterns| patterns > 10 * n);
        let (kind, n, limit) = match wanted {
            Some(Information::Products) if n_patterns.is_none() => {
                fail!(Model, "products of scores need a Blim or a Network, and answers in memory")
            }
            Some(Information::Products) | None if is_better || wanted.is_some() => {
                (Information::Products, self.start.len(), MAX_PRODUCTS)
            }
            _ => (Information::Observed, n, MAX_INFORMATION),
        };
        if n > limit {
            fail!(
                TooLarge,
                "an information matrix of {n} parameters passes the limit of {limit}; use \
                 fit.bootstrap()"
            );
        }
        Ok(kind)
    }

    /// The estimates' covariance. If the data have sampling weights, `squared` is the same data with
    /// the squares of those, and the covariance is the sandwich of Binder (1983).
    pub fn covariance(
        &self,
        values: &[f64],
        information: Option<Information>,
        squared: Option<&dyn EStep>,
        control: &Control,
    ) -> Result<Covariance> {
        let (space, objective) = (&self.reduced.space, self.objective(control));
        let (information, mut values) =
            (self.information(information)?, self.reduced.reduce(values));
        let (point, matrix, flat) = match information {
            Information::Observed => {
                let (point, matrix) = Self::observed(values, objective)?;
                (point, matrix, FLAT)
            }
            Information::Products => {
                space.settle(&mut values);
                let point = objective.evaluate(values)?;
                let chart = Chart::new(space, &point.values, &point.counts);
                let matrix = objective.products(&point, usize::MAX)?.in_chart(&chart);
                (point, matrix, Products::NOISE)
            }
        };
        let chart = Chart::new(space, &point.values, &point.counts);
        let n = chart.origin.len();
        let (eigenvalues, mut directions) =
            eigen(Mat::from_fn(n, n, |row, at| matrix[at * n + row]))?;

        // Each parameter's squared speed along the flat directions, and along all.
        let mut speeds = vec![[0.0; 2]; point.values.len()];
        for (&eigenvalue, direction) in eigenvalues.iter().zip(&directions) {
            for ([along_flat, all], speed) in speeds.iter_mut().zip(chart.velocity(direction)) {
                *along_flat += if eigenvalue > flat { 0.0 } else { speed * speed };
                *all += speed * speed;
            }
        }
        let n_flat = eigenvalues.partition_point(|&eigenvalue| eigenvalue <= flat);
        let mut errors = directions.split_off(n_flat);
        for (error, eigenvalue) in errors.iter_mut().zip(&eigenvalues[n_flat..]) {
            error.iter_mut().for_each(|step| *step /= eigenvalue.sqrt());
        }
        if let Some(data) = squared {
            if point.values.len() > MAX_PRODUCTS || data.cost_of_scores().is_none() {
                fail!(Model, "errors under sampling weights need fit.bootstrap() for this model");
            }
            let scores = Objective { data, ..objective }.products(&point, usize::MAX)?;
            errors = sandwich(&errors, &scores.in_chart(&chart))?;
        }
        let errors = errors.iter().map(|error| self.reduced.expand(&chart.velocity(error)));
        let mut covariance = Covariance { status: self.status(&point), errors: errors.collect() };
        let variances = covariance.variances();
        for (at, status) in covariance.status.iter_mut().enumerate() {
            let [along_flat, all] = speeds[self.reduced.places[at]];
            let role = space.parameters()[self.reduced.places[at]].role;
            *status = match *status {
                Status::Ok | Status::Weak if along_flat > 1e-5 * all || all == 0.0 => {
                    Status::Unidentified
                }
                Status::Ok if role != Role::Coefficient && variances[at] > WIDEST => Status::Weak,
                status => status,
            };
        }
        Ok(covariance)
    }

    /// Each parameter's status and, unless that makes it misleading, its standard error.
    pub fn standard_errors(
        &self,
        values: &[f64],
        information: Option<Information>,
        control: &Control,
    ) -> Result<Vec<(Status, Option<f64>)>> {
        if !self.blocks.is_empty() {
            return self.standard_errors_by_block(values, information, control);
        }
        let covariance = self.covariance(values, information, None, control)?;
        let judge = |((status, variance), &place): ((Status, f64), &usize)| {
            let is_probability = self.reduced.space.parameters()[place].role != Role::Coefficient;
            let is_estimate = matches!(status, Status::Ok | Status::Weak);
            let is_telling = is_estimate && !(is_probability && variance > WIDEST);
            (status, is_telling.then(|| variance.sqrt()))
        };
        let variances = covariance.variances();
        Ok(covariance
            .status
            .into_iter()
            .zip(variances)
            .zip(&self.reduced.places)
            .map(judge)
            .collect())
    }

    /// Refits `n` data sets in parallel, each from `values`, which `make` provides with a note of its own.
    /// `keep` receives that note, the estimates and their log-likelihood.
    pub fn refit<X, T: Send>(
        &self,
        (values, options): (&[f64], &Options),
        n: usize,
        make: impl Fn(u64) -> Result<(Box<dyn EStep>, X)> + Sync,
        keep: impl Fn(X, Vec<f64>, f64) -> T + Sync,
        control: &Control,
    ) -> Result<Vec<T>> {
        if !(1..=MAX_REFITS).contains(&n) {
            fail!(Model, "the number of replicates must be from 1 to {MAX_REFITS}, got {n}");
        }
        let limits = self.limits(options)?;
        let limits = Limits { tol: limits.tol.max(1e-5), ..limits };
        let mut start = self.reduced.reduce(values);
        // Starting on a bound would hold a replicate there for many passes.
        start
            .iter_mut()
            .zip(self.reduced.space.centre())
            .for_each(|(value, centre)| *value += 0.02 * (centre - *value));
        let refit = |replicate: u64| {
            let (data, extra) = make(replicate)?;
            let point = Objective { data: &*data, ..self.objective(control) }
                .climb(start.clone(), limits)?
                .point;
            Ok(keep(extra, self.reduced.expand(&point.values), point.log_likelihood))
        };
        parallel::try_map(0..n as u64, refit)
    }

    /// The estimates from `n` resamples of the people.
    pub fn bootstrap(
        &self,
        values: &[f64],
        options: &Options,
        n: usize,
        control: &Control,
    ) -> Result<Vec<Vec<f64>>> {
        if !self.blocks.is_empty() {
            return self.bootstrap_by_block(values, options, n, control);
        }
        let resample =
            |replicate| Ok((self.data.resample(&mut random(options.seed, replicate))?, ()));
        self.refit((values, options), n, resample, |(), values, _| values, control)
    }
}

/// The eigenvalues of a symmetric matrix, rising, and its eigenvectors.
pub(crate) fn eigen(matrix: Mat<f64>) -> Result<(Vec<f64>, Vec<Vec<f64>>)> {
    if matrix.nrows() == 0 {
        return Ok(Default::default());
    }
    let found = matrix.self_adjoint_eigen(Side::Lower).map_err(|error| {
        Error::Model(format!("the information matrix could not be decomposed: {error:?}"))
    })?;
    Ok((
        found.S().column_vector().iter().copied().collect(),
        found.U().col_iter().map(|column| column.iter().copied().collect()).collect(),
    ))
}
