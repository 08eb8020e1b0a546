//! Expressions over a variable's parents, such as "A, or both B and C".

use serde::{Deserialize, Serialize};

use super::Node;
use crate::{Names, Result, error::fail};

/// A number computed from the parents' levels. A variable stands for its level's score.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    /// A variable, by name.
    Variable(String),
    /// 1 if the variable is at the named level, else 0.
    Is(String, String),
    /// 1 if the variable is at the named level or above, else 0.
    AtLeast(String, String),
    /// The term with its scale reversed.
    Not(Box<Term>),
    /// The least of the terms.
    All(Vec<Term>),
    /// The greatest of the terms.
    Any(Vec<Term>),
    /// The mean of the terms, in which one makes up for another.
    Mean(Vec<Term>),
    /// The first term if the second is above its lowest, else the first's lowest.
    Provided(Box<Term>, Box<Term>),
}

/// The joint levels of some variables, of which the last varies fastest.
pub(super) struct Grid<'a> {
    pub nodes: &'a [Node],
    pub names: &'a Names,
    pub scope: &'a [usize],
}

impl Grid<'_> {
    pub fn len(&self) -> usize {
        self.scope.iter().fold(1, |len, &at| len.saturating_mul(self.nodes[at].levels.len()))
    }

    /// A variable's level in each row.
    pub fn levels(&self, variable: usize) -> impl Iterator<Item = usize> + '_ {
        let size = |at: usize| self.nodes[at].levels.len();
        let stride: usize =
            self.scope.iter().rev().take_while(|&&at| at != variable).map(|&at| size(at)).product();
        (0..self.len()).map(move |row| row / stride % size(variable))
    }
}

pub(super) fn range(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| {
        (low.min(value), high.max(value))
    })
}

impl Term {
    /// Appends the names of the variables in it.
    pub(super) fn variables<'a>(&'a self, names: &mut Vec<&'a str>) {
        match self {
            Self::Variable(name) | Self::Is(name, _) | Self::AtLeast(name, _) => names.push(name),
            Self::Not(term) => term.variables(names),
            Self::All(terms) | Self::Any(terms) | Self::Mean(terms) => {
                terms.iter().for_each(|term| term.variables(names))
            }
            Self::Provided(term, condition) => {
                [term, condition].iter().for_each(|term| term.variables(names))
            }
        }
    }

    /// Its value in each row of `grid`. Only a term that is a variable by itself may be unordered.
    pub(super) fn values(&self, grid: &Grid, needs_order: bool) -> Result<Vec<f64>> {
        match self {
            Self::Variable(name) | Self::Is(name, _) | Self::AtLeast(name, _) => {
                let variable = grid.names.position(name)?;
                let node = &grid.nodes[variable];
                if !node.ordered && needs_order && !matches!(self, Self::Is(..)) {
                    fail!(
                        Model,
                        "the levels of {name:?} have no order, so it cannot be combined as it is; \
                         use is_level({name:?}, level)"
                    );
                }
                let levels = grid.levels(variable);
                Ok(match self {
                    Self::Is(_, level) | Self::AtLeast(_, level) => {
                        let (wanted, above) =
                            (node.levels.position(level)?, matches!(self, Self::AtLeast(..)));
                        levels
                            .map(|level| {
                                f64::from(u8::from(level == wanted || (above && level > wanted)))
                            })
                            .collect()
                    }
                    _ => levels.map(|level| node.score(level)).collect(),
                })
            }
            Self::Not(term) => {
                let values = term.values(grid, true)?;
                let (low, high) = range(&values);
                Ok(values.iter().map(|value| low + high - value).collect())
            }
            Self::All(terms) | Self::Any(terms) | Self::Mean(terms) => {
                let Some(first) = terms.first() else {
                    fail!(Model, "a combination needs at least one skill")
                };
                let mut values = first.values(grid, true)?;
                for (term, before) in terms[1..].iter().zip(1..) {
                    for (value, other) in values.iter_mut().zip(term.values(grid, true)?) {
                        *value = match self {
                            Self::All(_) => value.min(other),
                            Self::Any(_) => value.max(other),
                            _ => (*value * f64::from(before) + other) / f64::from(before + 1),
                        };
                    }
                }
                Ok(values)
            }
            Self::Provided(term, condition) => {
                let (values, condition) = (term.values(grid, true)?, condition.values(grid, true)?);
                let (lowest, closed) = (range(&values).0, range(&condition).0);
                Ok(values
                    .iter()
                    .zip(&condition)
                    .map(|(&value, &open)| if open > closed { value } else { lowest })
                    .collect())
            }
        }
    }
}

impl std::fmt::Display for Term {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        let joined =
            |terms: &[Term], word| terms.iter().map(Term::to_string).collect::<Vec<_>>().join(word);
        match self {
            Self::Variable(name) => write!(to, "{name}"),
            Self::Is(name, level) => write!(to, "{name} = {level}"),
            Self::AtLeast(name, level) => write!(to, "{name} >= {level}"),
            Self::Not(term) => write!(to, "not {term}"),
            Self::All(terms) => write!(to, "({})", joined(terms, " and ")),
            Self::Any(terms) => write!(to, "({})", joined(terms, " or ")),
            Self::Mean(terms) => write!(to, "mean({})", joined(terms, ", ")),
            Self::Provided(term, condition) => write!(to, "({term} provided {condition})"),
        }
    }
}
