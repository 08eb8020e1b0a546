//! Finds out what a learner knows.
//!
//! Every model here is a prior over hidden knowledge, and items that report on it with error. The
//! modules depend on each other in one direction:
//!
//! 1. [`structure`] and [`answers`] hold what can be known and what was answered.
//! 2. An [`engine`] sums over hidden states, and [`parameters`] make its tables.
//! 3. A [`model`] joins the two.
//! 4. [`estimate`], [`assess`] and [`diagnose`] work on any model.
//!
//! ```
//! use std::sync::Arc;
//!
//! use learnspace::Names;
//! use learnspace::assess::{Assessment, Next, Plan, Response, Settings};
//! use learnspace::model::blim::{Blim, PriorForm};
//! use learnspace::model::{Model, Spec};
//! use learnspace::structure::Structure;
//!
//! let items = Names::new(vec!["add".into(), "multiply".into(), "divide".into()])?;
//! let structure = Structure::from_prerequisites(items, &[(0, 1), (1, 2)], false)?;
//! let model = Model::new(Spec::Blim(Blim::new(Arc::new(structure), PriorForm::Uniform)))?;
//!
//! let mut test = Assessment::new(Plan::new(Arc::new(model), Settings::default())?, 1);
//! while let Next::Ask(question) = test.next_step() {
//!     let is_right = question.item != "divide";
//!     test.record(question, Response::Category(usize::from(is_right)))?;
//! }
//! assert_eq!(test.belief().state().levels, [1, 1, 0]);
//! # Ok::<(), learnspace::Error>(())
//! ```
#![warn(missing_docs)]

pub mod answers;
pub mod assess;
pub mod diagnose;
pub mod discover;
pub mod engine;
mod error;
pub mod estimate;
pub mod model;
mod names;
mod numeric;
mod parallel;
pub mod parameters;
pub mod runtime;
pub mod structure;

pub use error::{Error, Result};
pub use names::Names;
use numeric::partition::Partition;
use numeric::vectors::{add_scaled, arg_max, dot, starts, surprise};
