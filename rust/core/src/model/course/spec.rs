//! What an author says of a course, and what follows from it.

use serde::{Deserialize, Serialize};

use crate::engine::switches::{Curriculum, Layout, Need, Needs, SOFT_DEPTH};
use crate::structure::{MAX_ITEMS, spell_cycle, topological_order};
use crate::{Names, Result, error::fail};

/// The most questions in a bank.
const MAX_BANK: usize = 2_000_000;
/// The most pairs of a question's topics and an ancestor.
const MAX_NEEDS: usize = 1 << 25;

/// A column about the person. A number counts as `(value - centre) / scale`. A text has one of
/// these for each `level`, which counts as 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Covariate {
    /// The column.
    pub name: String,
    /// The value that this stands for, in a column of texts.
    pub level: Option<String>,
    /// The mean of a column of numbers.
    pub centre: f64,
    /// Its standard deviation.
    pub scale: f64,
}

/// A course without its values. Topics are given by their positions in `skills`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// The topics.
    pub skills: Names,
    /// Pairs of a prerequisite and its dependent.
    pub hard: Vec<(u32, u32)>,
    /// The same, with a strength that is fitted.
    pub soft: Vec<(u32, u32)>,
    /// The questions.
    pub items: Names,
    /// Each question's topics.
    pub item_skills: Vec<Vec<u32>>,
    /// Whether the author gave `item_skills`. If not, a log's own skills come first.
    pub has_bank: bool,
    /// The grade in which each topic is taught.
    pub taught: Vec<Option<f64>>,
    /// Each topic's domain.
    pub domain: Vec<Option<String>>,
    /// The mean grade of the learners that it was fitted to, if they had grades.
    pub grade: Option<f64>,
    /// The columns that describe a person.
    pub columns: Vec<String>,
    /// How they are read, once a log has shown that.
    pub covariates: Vec<Covariate>,
    /// The steps from answer to answer that have effects of their own.
    pub steps: super::Steps,
    /// Whether anything is learned or forgotten.
    pub learning: bool,
    /// Whether fading goes by the time or by the number of answers, once a log has shown that.
    pub timed: Option<bool>,
}

impl Spec {
    pub(super) fn check(&self) -> Result<()> {
        let n = self.skills.len();
        if n > MAX_ITEMS || self.items.len() > MAX_BANK {
            fail!(
                TooLarge,
                "a course of {n} topics and {} questions passes the limit of {MAX_ITEMS} topics \
                 and {MAX_BANK} questions; a column \"skill\" puts many questions on one topic",
                self.items.len()
            );
        }
        let linked =
            self.hard.iter().chain(&self.soft).flat_map(|&(before, after)| [before, after]);
        if [self.taught.len(), self.domain.len()] != [n; 2]
            || self.item_skills.len() != self.items.len()
            || self.item_skills.iter().any(Vec::is_empty)
            || self.covariates.iter().any(|covariate| covariate.scale <= 0.0)
            || linked.chain(self.item_skills.concat()).any(|topic| topic as usize >= n)
        {
            fail!(Model, "the parts of this course do not fit its {n} topics");
        }
        Ok(())
    }

    /// The grade that stands for one that is not known.
    pub(super) fn usual_grade(&self) -> f64 {
        let taught = || self.taught.iter().flatten();
        self.grade.unwrap_or_else(|| taught().sum::<f64>() / taught().count().max(1) as f64)
    }

    pub(super) fn curriculum(&mut self) -> Curriculum {
        let steps = self.numbered_steps();
        let mut domains = hashbrown::HashMap::new();
        let mut number = |name| {
            let next = domains.len() as u32 + 1;
            *domains.entry(name).or_insert(next)
        };
        let domain = self.domain.iter().map(|name| name.as_ref().map_or(0, &mut number));
        let (domain, usual) = (domain.chain([0]).collect(), self.usual_grade());
        let taught = self.taught.iter().chain([&None]).map(|grade| grade.unwrap_or(usual) as f32);
        let Self { skills, items, soft, covariates, .. } = &*self;
        Curriculum {
            layout: Layout::new(
                skills.len(),
                items.len(),
                steps.len(),
                soft.len(),
                covariates.len(),
            ),
            domain,
            steps: steps.into_iter().zip(0..).collect(),
            n_domains: domains.len(),
            taught: taught.collect(),
            learning: self.learning,
            timed: self.timed.unwrap_or(true),
        }
    }
}

/// The links of a course, by the topic that they lead to.
#[derive(Debug)]
pub(crate) struct Links {
    /// Each topic's hard prerequisites, and none for the spare topic.
    pub hard: Vec<Vec<usize>>,
    /// Each topic's soft ones, with their links counted from 1.
    soft: Vec<Vec<(usize, u32)>>,
    /// The most links of either kind that lead to each topic, as far as cycles allow.
    depth: Vec<u32>,
    /// The topics, each after its hard prerequisites.
    pub order: Vec<usize>,
}

impl Links {
    pub(super) fn new(spec: &Spec) -> Result<Self> {
        let n = spec.skills.len();
        let (mut hard, mut soft) = (vec![Vec::new(); n + 1], vec![Vec::new(); n + 1]);
        for &(before, after) in &spec.hard {
            hard[after as usize].push(before as usize);
        }
        for (link, &(before, after)) in (1..).zip(&spec.soft) {
            soft[after as usize].push((before as usize, link));
        }
        let (order, cycle) = topological_order(&hard[..n]);
        if let Some(cycle) = cycle {
            fail!(Model, "the prerequisites form a cycle: {}", spell_cycle(&spec.skills, &cycle));
        }
        let either =
            |topic: usize| hard[topic].iter().copied().chain(soft[topic].iter().map(|link| link.0));
        let (all, mut depth): (Vec<Vec<_>>, _) =
            ((0..n).map(|topic| either(topic).collect()).collect(), vec![0; n + 1]);
        for topic in topological_order(&all).0 {
            depth[topic] = all[topic].iter().map(|&before| depth[before] + 1).max().unwrap_or(0);
        }
        Ok(Self { hard, soft, depth, order })
    }

    /// What each of some sets of topics needs. An ancestor is reached by the fewest soft links.
    pub(crate) fn needs<'a>(
        &self,
        sets: impl IntoIterator<Item = &'a [u32]>,
    ) -> Result<Vec<Needs>> {
        let (mut is_found, mut total) = (vec![false; self.hard.len()], 0);
        let of_set = |own: &[u32]| {
            let mut all = Vec::new();
            let mut find = |all: &mut Vec<Need>, topic: usize, links| {
                if !std::mem::replace(&mut is_found[topic], true) {
                    all.push(Need { topic: topic as u32, layer: 0, links });
                }
            };
            own.iter().for_each(|&topic| find(&mut all, topic as usize, [0; SOFT_DEPTH]));
            let (n_own, mut next) = (all.len(), 0);
            for depth in 0..=SOFT_DEPTH {
                let first = next;
                while let Some(&Need { topic, links, .. }) = all.get(next) {
                    self.hard[topic as usize]
                        .iter()
                        .for_each(|&before| find(&mut all, before, links));
                    next += 1;
                }
                for at in (first..next).filter(|_| depth < SOFT_DEPTH) {
                    let Need { topic, mut links, .. } = all[at];
                    for &(before, link) in &self.soft[topic as usize] {
                        links[depth] = link;
                        find(&mut all, before, links);
                    }
                }
            }
            all.iter().for_each(|need| is_found[need.topic as usize] = false);
            let depth = |need: &Need| self.depth[need.topic as usize];
            all[n_own..].sort_by_key(|need| std::cmp::Reverse(depth(need)));
            for (layer, alike) in
                (1..).zip(all[n_own..].chunk_by_mut(|one, other| depth(one) == depth(other)))
            {
                alike.iter_mut().for_each(|need| need.layer = layer);
            }
            total += all.len();
            if total > MAX_NEEDS {
                fail!(TooLarge, "the topics of this course have over {MAX_NEEDS} ancestors in all");
            }
            Ok(Needs { all, n_own })
        };
        sets.into_iter().map(of_set).collect()
    }
}
