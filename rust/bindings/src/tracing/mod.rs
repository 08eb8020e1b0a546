//! Learning over time.

pub mod blocks;
mod chain;
mod skills;

use learnspace::answers::sequences::Log;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::model::Array;

/// The columns of a log, read from the attributes of the same names.
#[derive(FromPyObject)]
pub struct Columns<'py> {
    person: PyReadonlyArray1<'py, u32>,
    order: PyReadonlyArray1<'py, i64>,
    answer: PyReadonlyArray1<'py, i8>,
    item: PyReadonlyArray1<'py, u32>,
    skill: PyReadonlyArray1<'py, u32>,
    resource: PyReadonlyArray1<'py, u32>,
    group: PyReadonlyArray1<'py, u32>,
    weights: PyReadonlyArray1<'py, f64>,
}

impl Columns<'_> {
    pub fn log(&self) -> PyResult<Log<'_>> {
        Ok(Log {
            person: self.person.as_slice()?,
            order: self.order.as_slice()?,
            answer: self.answer.as_slice()?,
            item: self.item.as_slice()?,
            skill: self.skill.as_slice()?,
            resource: self.resource.as_slice()?,
            group: self.group.as_slice()?,
            weights: self.weights.as_slice()?,
            origin: &[],
        })
    }
}

/// Each row's answer and true state.
type Sample<'py> = (Array<'py, i8>, Array<'py, u32>);

fn sample(py: Python<'_>, (answers, states): (Vec<i8>, Vec<u32>)) -> Sample<'_> {
    (PyArray1::from_vec(py, answers), PyArray1::from_vec(py, states))
}

/// Defines the Python class of a model, with what every model has and then its own methods.
macro_rules! model_class {
    ($name:ident, $core:ty, { $($methods:tt)* }) => {
        #[pyclass(frozen, module = "learnspace._core")]
        pub struct $name($core);

        #[pymethods]
        impl $name {
            #[new]
            fn new(py: Python<'_>, spec: &str) -> PyResult<Self> {
                let spec = crate::runtime::parse(spec)?;
                job(py, |_| <$core>::new(spec).map(Self))
            }

            #[staticmethod]
            fn open(py: Python<'_>, saved: &crate::model::Saved) -> PyResult<Self> {
                job(py, |_| <$core>::open(&saved.0).map(Self))
            }

            fn with_values(&self, values: numpy::PyReadonlyArray1<f64>) -> PyResult<Self> {
                self.0.with_values(values.as_array().to_vec()).map(Self).raise()
            }

            fn values<'py>(&self, py: Python<'py>) -> Array<'py, f64> {
                PyArray1::from_slice(py, self.0.values())
            }

            fn labels(&self) -> crate::parameters::Labels<'_> {
                crate::parameters::labels(self.0.space())
            }

            fn parameters(&self) -> PyResult<crate::parameters::Parameters> {
                let groups = learnspace::Names::new(self.groups()).raise()?;
                Ok(crate::parameters::Parameters(self.0.space().named(self.0.values(), &groups)))
            }

            fn spec(&self) -> String {
                crate::runtime::print(self.0.spec())
            }

            fn to_json(&self) -> String {
                self.0.to_json()
            }

            fn simulate<'py>(
                &self,
                py: Python<'py>,
                log: Columns,
                seed: u64,
            ) -> PyResult<super::Sample<'py>> {
                let log = log.log()?;
                Ok(super::sample(py, job(py, |_| self.0.simulate(&log, seed))?))
            }

            /// This model and a log, for the checks.
            fn case(
                &self,
                py: Python<'_>,
                log: Columns,
                tagged: bool,
                run: Run,
            ) -> PyResult<crate::diagnose::Case> {
                let log = log.log()?;
                let history = run.job(py, |control| {
                    learnspace::diagnose::History::new(std::sync::Arc::new(self.0.clone()), &log, tagged, control)
                })?;
                Ok(crate::diagnose::Case(Box::new(history)))
            }

            $($methods)*
        }
    };
}
use model_class;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<blocks::Blocks>()?;
    module.add_class::<chain::Chain>()?;
    module.add_class::<chain::ChainData>()?;
    module.add_class::<skills::Tracing>()?;
    module.add_class::<skills::TracingData>()
}
