//! Arithmetic that knows nothing of learners.

pub(crate) mod column;
pub(crate) mod elementary;
pub(crate) mod grid;
pub(crate) mod lanes;
pub(crate) mod partition;
pub(crate) mod vectors;
