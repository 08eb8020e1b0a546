//! Models over time, the logs that they read, and their learners.

mod learner;
mod model;

use learnspace::answers::sequences::Log;
use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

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

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<learner::Learning>()?;
    module.add_class::<model::Tracing>()?;
    module.add_class::<model::TracingData>()
}
