//! The Python module `learnspace._core`. It converts, releases the GIL and calls the core.

mod assess;
mod check;
mod cluster;
mod criticism;
mod discovery;
mod fit;
mod model;
mod parameters;
mod responses;
mod runtime;
mod structure;
mod tracing;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<assess::Assessment>()?;
    module.add_class::<fit::Data>()?;
    module.add_class::<fit::Problem>()?;
    module.add_class::<model::Model>()?;
    module.add_class::<model::Saved>()?;
    module.add_class::<responses::Responses>()?;
    module.add_class::<structure::LearningPaths>()?;
    module.add_class::<structure::Structure>()?;
    tracing::register(module)?;
    cluster::register(module)?;
    criticism::register(module)?;
    discovery::register(module)?;
    check::register(module)
}
