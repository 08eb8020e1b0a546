//! BLIMs and networks.

use std::collections::HashMap;
use std::sync::Arc;

use learnspace::assess::Exact;
use learnspace::model::blim::Blim;
use learnspace::model::{self as core, Design, Output, Spec, store};
use learnspace::{Error, Names};
use numpy::{PyArray1, PyReadonlyArray1, PyReadwriteArray2};
use pyo3::prelude::*;

use crate::answers::Responses;
use crate::parameters::{Labels, Parameters, labels, positions};
use crate::runtime::{ModelError, Raise, Run, job, parse, print};
use crate::structure::Structure;

pub type Array<'py, T> = Bound<'py, PyArray1<T>>;
type Demand = (String, Vec<(f64, f64)>, f64);
type Columns<'py, T> = Vec<Array<'py, T>>;

#[pyclass(frozen, module = "learnspace._core")]
pub struct Model(pub Arc<core::Model>);

impl Model {
    fn of(model: learnspace::Result<core::Model>) -> learnspace::Result<Self> {
        Ok(Self(Arc::new(model?)))
    }

    fn as_blim(&self) -> PyResult<&Blim> {
        match &self.0.design().spec {
            Spec::Blim(blim) => Ok(blim),
            Spec::Network(_) => Err(ModelError::new_err("this needs a Blim, not a Network")),
        }
    }
}

#[pymethods]
impl Model {
    /// A BLIM. The values of each kind of parameter are repeated as often as it takes.
    #[staticmethod]
    fn blim(
        py: Python<'_>,
        structure: &Structure,
        form: &str,
        given: HashMap<String, PyReadonlyArray1<f64>>,
    ) -> PyResult<Self> {
        let (prior, dont_know, groups) = parse(form)?;
        let spec = Spec::Blim(Blim { dont_know, groups, ..Blim::new(structure.0.clone(), prior) });
        let given: Vec<_> = given.iter().map(|(kind, values)| (kind, values.as_array())).collect();
        job(py, |_| {
            let design = Design::new(spec)?;
            let mut values = design.initial.clone();
            for (kind, given) in given {
                positions(&design.space, kind)
                    .zip(given.iter().cycle())
                    .for_each(|(at, &value)| values[at] = value);
            }
            Self::of(core::Model::with_values(design, values))
        })
    }

    #[staticmethod]
    fn blim_cost(py: Python<'_>, structure: &Structure, prior: &str) -> PyResult<String> {
        let blim = Blim::new(structure.0.clone(), parse(prior)?);
        job(py, |_| Ok(print(&blim.cost()?)))
    }

    #[staticmethod]
    fn network(py: Python<'_>, spec: &str) -> PyResult<Self> {
        let spec = Spec::Network(parse(spec)?);
        job(py, |_| Self::of(core::Model::new(spec)))
    }

    fn with_values(&self, values: PyReadonlyArray1<f64>) -> PyResult<Self> {
        Self::of(core::Model::with_values(self.0.design().clone(), values.as_array().to_vec()))
            .raise()
    }

    /// This model with further groups, each with effect zero.
    fn with_groups(&self, py: Python<'_>, names: Vec<String>) -> PyResult<Self> {
        job(py, |_| Self::of(self.0.with_groups(&names)))
    }

    fn to_json(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.to_json())
    }

    /// A network's spec, or the form of a BLIM as `blim` takes it.
    fn spec(&self) -> String {
        match &self.0.design().spec {
            Spec::Blim(blim) => print(&(blim.prior, blim.dont_know, &blim.groups)),
            Spec::Network(network) => print(network),
        }
    }

    fn structure(&self) -> PyResult<Structure> {
        Ok(Structure(self.as_blim()?.structure.clone()))
    }

    fn n_operations(&self) -> usize {
        self.0.design().engine.n_operations()
    }

    fn cost(&self) -> String {
        print(&self.0.design().cost)
    }

    fn values<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
        PyArray1::from_slice(py, self.0.values())
    }

    fn values_of<'py>(&self, py: Python<'py>, kind: &str) -> Array<'py, f64> {
        PyArray1::from_iter(
            py,
            positions(&self.0.design().space, kind).map(|at| self.0.values()[at]),
        )
    }

    fn labels(&self) -> Labels<'_> {
        labels(&self.0.design().space)
    }

    fn parameters(&self) -> Parameters {
        Parameters(self.0.design().space.named(self.0.values(), self.0.design().groups()))
    }

    /// This model with the values that `sources` hold under its parameters' names.
    fn with_parameters(&self, sources: Vec<PyRef<Parameters>>) -> PyResult<Self> {
        let (design, sources): (_, Vec<_>) =
            (self.0.design(), sources.iter().map(|own| &own.0).collect());
        let values = design.space.adopt(self.0.values(), design.groups(), &sources);
        Self::of(core::Model::with_values(design.clone(), values)).raise()
    }

    /// This model with its traits on the scale that a fit under `constraints` reports.
    fn standardised(&self, constraints: &str) -> PyResult<Self> {
        let values = self.0.design().space.standardise(self.0.values(), &parse(constraints)?);
        Self::of(core::Model::with_values(self.0.design().clone(), values)).raise()
    }

    /// `constraints`, and what they need besides to keep this model's traits on their scale.
    fn with_held_scales(&self, constraints: &str) -> PyResult<String> {
        let mut constraints = parse(constraints)?;
        self.0.design().space.hold_scales(&mut constraints, self.0.values(), &[]);
        Ok(print(&constraints))
    }

    fn group_sizes(&self, counts: PyReadonlyArray1<f64>) -> PyResult<Vec<f64>> {
        Ok(self.0.group_sizes(counts.as_slice()?))
    }

    /// For each trait whose grid could be exchanged, its groups and the information about it.
    fn demands(&self, constraints: &str, counts: PyReadonlyArray1<f64>) -> PyResult<Vec<Demand>> {
        let demands = self.0.demands(&parse(constraints)?, counts.as_slice()?);
        Ok(demands.into_iter().map(|own| (own.name, own.groups, own.information)).collect())
    }

    /// Each covariate's name, centre and unit.
    fn covariates(&self) -> String {
        print(&self.0.design().covariates())
    }

    fn with_covariates(&self, py: Python<'_>, covariates: &str) -> PyResult<Self> {
        let covariates: Vec<core::Covariate> = parse(covariates)?;
        job(py, |_| Self::of(self.0.with_covariates(covariates)))
    }

    /// The model, without covariates, of a learner who has these.
    fn given(
        &self,
        py: Python<'_>,
        covariates: std::collections::BTreeMap<String, f64>,
    ) -> PyResult<Self> {
        job(py, |_| Self::of(self.0.given(&covariates)?.with_covariates(Vec::new())))
    }

    /// Each trait's name and points.
    fn traits(&self) -> Vec<(&String, &Vec<f64>)> {
        let variables = self.0.design().variable_names.iter().zip(&self.0.design().variables);
        variables.filter_map(|(name, variable)| Some((name, variable.grid.as_ref()?))).collect()
    }

    /// Each item's lowest chance of a fully right answer, and its highest.
    fn success_ranges(&self) -> (Vec<f64>, Vec<f64>) {
        let range = |(at, item): (usize, &core::Item)| {
            let chances = self.0.table(at).map(|row| row[item.right]);
            chances.fold((1.0, 0.0), |(low, high), chance| (chance.min(low), chance.max(high)))
        };
        self.0.design().items.iter().enumerate().map(range).unzip()
    }

    fn dimension(&self, constraints: &str) -> PyResult<usize> {
        Ok(self.0.design().space.constrain(&parse(constraints)?).raise()?.space.dimension())
    }

    fn groups(&self) -> Vec<String> {
        self.0.design().groups().to_vec()
    }

    fn group(&self, name: Option<&str>) -> PyResult<usize> {
        self.0.design().group(name).raise()
    }

    /// Each item's name and number of categories.
    fn items(&self) -> Vec<(&str, usize)> {
        let design = self.0.design();
        design
            .item_names
            .iter()
            .zip(&design.items)
            .map(|(name, item)| (name.as_str(), item.categories))
            .collect()
    }

    /// Each variable's name and levels, and whether it is reported.
    fn variables(&self) -> Vec<(&str, Vec<String>, bool)> {
        let design = self.0.design();
        design
            .variable_names
            .iter()
            .zip(&design.variables)
            .map(|(name, at)| (name.as_str(), at.levels.to_vec(), at.reported))
            .collect()
    }

    fn mastery_outputs(&self) -> Vec<Output> {
        self.0.design().reported().map(|variable| self.0.mastery(variable)).collect()
    }

    fn level_outputs(&self, variable: &str) -> PyResult<Vec<Output>> {
        let design = self.0.design();
        Ok(design
            .levels(design.variable_names.position(variable).raise()?)
            .map(|place| vec![(place, 1.0)])
            .collect())
    }

    fn chance_outputs(&self, item: &str) -> PyResult<Vec<Output>> {
        let item = self.0.design().item_names.position(item).raise()?;
        Ok((0..self.0.design().items[item].categories)
            .map(|category| self.0.chance(item, category))
            .collect())
    }

    fn success_outputs(&self) -> Vec<Output> {
        self.0
            .design()
            .items
            .iter()
            .enumerate()
            .map(|(at, item)| self.0.chance(at, item.right))
            .collect()
    }

    fn expectations(
        &self,
        py: Python<'_>,
        data: &Responses,
        group: usize,
        outputs: Vec<Output>,
        mut out: PyReadwriteArray2<f64>,
        run: Run,
    ) -> PyResult<()> {
        let out = out.as_slice_mut()?;
        run.job(py, |control| {
            self.0.expectations(&*self.0.design().align(&data.0)?, group, &outputs, out, control)
        })
    }

    /// Each person's pattern, and each pattern's state, probability and entropy.
    #[allow(clippy::type_complexity)]
    fn score<'py>(
        &self,
        py: Python<'py>,
        data: &Responses,
        group: usize,
        run: Run,
    ) -> PyResult<(Array<'py, u32>, Array<'py, u8>, Array<'py, f64>, Array<'py, f64>)> {
        let (data, scores) = run.job(py, |control| {
            let data = self.0.design().align(&data.0)?;
            Ok((data.clone(), self.0.score(&data, group, control)?))
        })?;
        Ok((
            PyArray1::from_slice(py, data.people()),
            PyArray1::from_vec(py, scores.levels),
            PyArray1::from_vec(py, scores.probability),
            PyArray1::from_vec(py, scores.entropy),
        ))
    }

    fn simulate<'py>(
        &self,
        py: Python<'py>,
        n: usize,
        group: usize,
        seed: u64,
        run: Run,
    ) -> PyResult<(Columns<'py, i8>, Columns<'py, u8>)> {
        let sample = run.job(py, |control| self.0.simulate(n, group, seed, control))?;
        let answers =
            sample.answers.into_iter().map(|column| PyArray1::from_vec(py, column)).collect();
        Ok((
            answers,
            sample.states.into_iter().map(|column| PyArray1::from_vec(py, column)).collect(),
        ))
    }

    fn state_probabilities<'py>(&self, py: Python<'py>, group: usize) -> PyResult<Array<'py, f64>> {
        let blim = self.as_blim()?;
        Ok(PyArray1::from_vec(py, py.detach(|| blim.state_probabilities(&self.0, group)).raise()?))
    }

    /// Every node's probabilities, given a likelihood for each level of some of them.
    fn posterior(
        &self,
        py: Python<'_>,
        evidence: Vec<(String, Vec<f64>)>,
        group: usize,
    ) -> PyResult<Vec<(String, Vec<f64>)>> {
        py.detach(|| Ok(Exact::given(self.0.clone(), group, &evidence)?.of_nodes(&evidence)))
            .raise()
    }

    /// The reported variables that could be a level lower than `levels`, and those a level higher.
    fn fringes(&self, py: Python<'_>, levels: Vec<u16>) -> (Vec<&str>, Vec<&str>) {
        let [inner, outer] = py.detach(|| self.0.fringes(&levels));
        let design = self.0.design();
        let reported: Vec<_> = design.reported().map(|at| &design.variable_names[at][..]).collect();
        let names = |skills: Vec<usize>| skills.into_iter().map(|at| reported[at]).collect();
        (names(inner), names(outer))
    }

    /// A node's parents, and its probabilities for each of their joint levels.
    fn conditional(&self, node: &str, group: usize) -> PyResult<(Vec<String>, Vec<f64>)> {
        match &self.0.design().spec {
            Spec::Network(network) => network
                .conditional(&self.0, node, group)
                .map(|(parents, table): (Names, _)| (parents.to_vec(), table)),
            Spec::Blim(_) => Err(Error::Model("this needs a Network, not a Blim".into())),
        }
        .raise()
    }
}

/// A saved model whose version and checksum are good.
#[pyclass(frozen, module = "learnspace._core")]
pub struct Saved(pub store::Saved);

#[pymethods]
impl Saved {
    #[new]
    fn new(py: Python<'_>, text: &str) -> PyResult<Self> {
        py.detach(|| store::Saved::read(text)).map(Self).raise()
    }

    fn kind(&self) -> &str {
        self.0.kind()
    }

    fn model(&self, py: Python<'_>) -> PyResult<Model> {
        job(py, |_| Model::of(self.0.model()))
    }
}
