//! The Python module `learnspace._core`. It converts, releases the GIL and calls the core.

mod answers;
mod assess;
mod cluster;
mod course;
mod diagnose;
mod discover;
mod estimate;
mod model;
mod parameters;
mod runtime;
mod structure;
mod tracing;

use pyo3::prelude::*;

/// The system's allocator hands large blocks back at once, and each pass would fault them in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<assess::Assessment>()?;
    module.add_class::<assess::Belief>()?;
    module.add_class::<assess::StoredAssessment>()?;
    module.add_class::<estimate::Data>()?;
    module.add_class::<estimate::Problem>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<model::Saved>()?;
    module.add_class::<answers::Census>()?;
    module.add_class::<answers::Checksum>()?;
    module.add_class::<answers::Responses>()?;
    module.add_class::<parameters::Parameters>()?;
    module.add_class::<structure::LearningPaths>()?;
    module.add_class::<structure::Structure>()?;
    tracing::register(module)?;
    cluster::register(module)?;
    course::register(module)?;
    diagnose::register(module)?;
    discover::register(module)
}
