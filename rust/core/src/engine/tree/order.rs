//! The search for an order in which to sum the variables out.
//!
//! An order's cost is the number of *feasible* cells in its cliques: joint values that break none
//! of the graph's implications. Greedy minimum fill-in (Kjærulff, 1990) is repeated with noise,
//! and with a discount on links between variables of which one implies the other, as those add
//! few feasible cells. Later attempts keep a beginning of the best order. The effort follows the
//! best cost so far and is counted in operations, so the result does not depend on the machine.

use hashbrown::HashMap;
use rand::RngExt;

use crate::engine::Graph;
use crate::runtime::{Random, checkpoint, random};
use crate::structure::sets;

/// The most variables in a clique, and the most bits of their values.
pub(super) const MAX_WIDTH: usize = 128;
/// The search stops after this many operations for each cell of its best order, or in all.
const EFFORT: (f64, f64) = (1500.0, 1.5e9);

/// An elimination order and what it would cost.
#[derive(Debug, Clone)]
pub struct Elimination {
    /// Each variable in turn, followed by its neighbours at that time.
    pub(super) cliques: Vec<Vec<usize>>,
    sizes: Vec<f64>,
    /// The feasible cells of all cliques. Infinite if a clique is too wide to count.
    pub cells: f64,
}

#[derive(Clone)]
struct Links(Vec<Vec<u64>>);

impl Links {
    fn new(graph: &Graph) -> Self {
        let mut links = Self(vec![sets::empty(graph.sizes.len()); graph.sizes.len()]);
        graph.scopes().for_each(|scope| links.connect(scope));
        links
    }

    fn connect(&mut self, scope: &[usize]) {
        for &one in scope {
            scope
                .iter()
                .filter(|&&other| other != one)
                .for_each(|&other| sets::insert(&mut self.0[one], other));
        }
    }

    /// Links the variable's neighbours and cuts it off. Returns it followed by them.
    fn eliminate(&mut self, variable: usize) -> Vec<usize> {
        let clique: Vec<_> =
            std::iter::once(variable).chain(sets::members(&self.0[variable])).collect();
        if clique.len() <= MAX_WIDTH {
            self.connect(&clique[1..]);
        }
        clique[1..].iter().for_each(|&other| sets::toggle(&mut self.0[other], variable));
        clique
    }
}

struct Search<'a> {
    graph: &'a Graph,
    links: Links,
    /// For each variable, those that imply it or that it implies.
    comparable: Vec<Vec<u64>>,
    counted: HashMap<Vec<usize>, f64>,
    operations: f64,
}

/// Counts the assignments to `free` variables in which each 1 brings `below` it with it.
fn count_feasible(
    free: u128,
    below: &[u128],
    above: &[u128],
    known: &mut HashMap<u128, f64>,
) -> f64 {
    const MAX_SUBPROBLEMS: usize = 50_000;
    let bits = |set: u128| {
        let rest = std::iter::successors(Some(set), |set| Some(set & set.wrapping_sub(1)));
        rest.take_while(|&set| set != 0).map(|set| set.trailing_zeros() as usize)
    };
    let Some(first) = bits(free).next() else { return 1.0 };
    let (mut part, mut done) = (1u128 << first, 0);
    while let Some(next) = bits(part & !done).next() {
        (part, done) = (part | (below[next] | above[next]) & free, done | 1 << next);
    }
    let count = match known.get(&part) {
        Some(&count) => count,
        None if part.count_ones() == 1 || known.len() > MAX_SUBPROBLEMS => {
            2f64.powi(part.count_ones() as i32)
        }
        None => {
            let reach =
                |&at: &usize| (below[at] & part).count_ones() * (above[at] & part).count_ones();
            let pivot = bits(part).max_by_key(reach).unwrap_or(first);
            let count = count_feasible(part & !below[pivot], below, above, known)
                + count_feasible(part & !above[pivot], below, above, known);
            known.insert(part, count);
            count
        }
    };
    count * count_feasible(free & !part, below, above, known)
}

impl Search<'_> {
    fn feasible(&mut self, clique: &[usize]) -> f64 {
        if clique.len() > MAX_WIDTH {
            return f64::INFINITY;
        }
        if let Some(&count) = self.counted.get(clique) {
            return count;
        }
        checkpoint();
        let graph = self.graph;
        let (binary, others): (Vec<usize>, Vec<usize>) =
            clique.iter().partition(|&&at| graph.sizes[at] == 2);
        let related = |test: &dyn Fn(usize, usize) -> bool| -> Vec<u128> {
            let set = |&one: &usize| {
                binary
                    .iter()
                    .rev()
                    .fold(0, |set, &other| set << 1 | u128::from(one == other || test(one, other)))
            };
            binary.iter().map(set).collect()
        };
        let (below, above) =
            (related(&|a, b| graph.implies(a, b)), related(&|a, b| graph.implies(b, a)));
        let mut known = HashMap::new();
        let count =
            count_feasible(below.iter().fold(0, |all, set| all | set), &below, &above, &mut known)
                * others.iter().map(|&at| graph.sizes[at] as f64).product::<f64>();
        self.operations += (200 + 8 * clique.len() * clique.len() + 150 * known.len()) as f64;
        self.counted.insert(clique.to_vec(), count);
        count
    }

    fn fill_in(&mut self, links: &Links, variable: usize, discount: f64) -> f64 {
        let neighbours = &links.0[variable];
        let degree = sets::size(neighbours);
        if degree >= MAX_WIDTH {
            return 1e9 + degree as f64;
        }
        let (mut missing, mut cheap) = (0, 0);
        for other in sets::members(neighbours) {
            for ((ours, theirs), comparable) in
                neighbours.iter().zip(&links.0[other]).zip(&self.comparable[other])
            {
                let new = ours & !theirs;
                if new != 0 {
                    (missing, cheap) =
                        (missing + new.count_ones(), cheap + (new & comparable).count_ones());
                }
            }
        }
        self.operations += ((degree + 2) * (neighbours.len() + 8)) as f64;
        // Each neighbour also finds itself missing.
        f64::from(missing - degree as u32) - discount * f64::from(cheap) + 0.01 * degree as f64
    }

    /// A greedy order that begins as `kept` does, unless it comes to cost more than `bound`.
    fn attempt(
        &mut self,
        kept: &[Vec<usize>],
        discount: f64,
        noise: f64,
        bound: f64,
        random: &mut Random,
    ) -> Option<Elimination> {
        let n = self.graph.sizes.len();
        let mut links = self.links.clone();
        let mut found = Elimination { cliques: Vec::new(), sizes: Vec::new(), cells: 0.0 };
        let mut left: Vec<usize> = (0..n).collect();
        let (mut scores, mut stale) = (vec![0.0; n], sets::of(n, 0..n));
        let jitter: Vec<f64> = (0..n).map(|_| 1.0 + noise * random.random::<f64>()).collect();
        self.operations += (n * (n / 3 + 100)) as f64;
        for step in 0..n {
            checkpoint();
            let variable = if let Some(clique) = kept.get(step) {
                clique[0]
            } else {
                for &variable in left.iter().filter(|&&at| sets::has(&stale, at)) {
                    scores[variable] = self.fill_in(&links, variable, discount) * jitter[variable];
                }
                stale.fill(0);
                left[crate::arg_max(left.iter().map(|&at| -scores[at]))]
            };
            left.retain(|&other| other != variable);
            let clique = links.eliminate(variable);
            for &other in &clique[1..] {
                sets::insert(&mut stale, other);
                if scores[variable] > 0.01 * clique.len() as f64 * jitter[variable] {
                    sets::unite(&mut stale, &links.0[other]);
                }
            }
            let size = self.feasible(&clique);
            found.cells += size;
            found.cliques.push(clique);
            found.sizes.push(size);
            if found.cells > bound || size.is_infinite() {
                break;
            }
        }
        (found.cells <= bound).then_some(found)
    }
}

impl Elimination {
    /// Searches for a cheap order. Takes a few seconds at most.
    pub fn search(graph: &Graph) -> Self {
        let n = graph.sizes.len();
        let mut comparable = vec![sets::empty(n); n];
        for (variable, implied) in graph.implies.iter().enumerate() {
            sets::unite(&mut comparable[variable], implied);
            sets::members(implied).for_each(|other| sets::insert(&mut comparable[other], variable));
        }
        let mut search = Search {
            graph,
            links: Links::new(graph),
            comparable,
            counted: HashMap::new(),
            operations: 0.0,
        };
        let random = &mut random(0, 0);
        let mut best = search
            .attempt(&[], 0.0, 0.0, f64::INFINITY, random)
            .expect("nothing passes an infinite bound");
        // No order is better than one that adds no link.
        let n_links = search.links.0.iter().map(|own| sets::size(own)).sum::<usize>() / 2;
        while search.operations < (EFFORT.0 * best.cells).min(EFFORT.1)
            && best.cells < 1e15
            && best.cliques.iter().map(|clique| clique.len() - 1).sum::<usize>() > n_links
        {
            let kept = (best.cliques.len() as f64
                * random.random_range(-0.5..1.0f64).max(0.0).sqrt())
                as usize;
            let (discount, noise) = (random.random_range(0.0..0.95), random.random_range(0.0..0.8));
            if let Some(better) =
                search.attempt(&best.cliques[..kept], discount, noise, best.cells, random)
            {
                best = better;
            }
        }
        best
    }

    /// The most variables in one clique.
    pub fn width(&self) -> usize {
        self.cliques.iter().map(Vec::len).max().unwrap_or(0)
    }

    /// The variables of the clique with the most cells.
    pub fn heaviest(&self) -> &[usize] {
        &self.cliques[crate::arg_max(self.sizes.iter().copied())]
    }

    /// Pairs of linked variables whose separation would save most, the best first.
    pub fn costly_links(&self, graph: &Graph) -> Vec<(usize, usize)> {
        const CANDIDATES: usize = 400;
        let links = Links::new(graph);
        let of = |&one: &usize| {
            sets::members(&links.0[one]).map(move |other| (one.min(other), one.max(other)))
        };
        let mut pairs: Vec<_> = self.heaviest().iter().flat_map(of).take(CANDIDATES).collect();
        pairs.sort_unstable();
        pairs.dedup();
        if self.cells.is_finite() {
            // The same order without the link, taking a clique's cells as exponential in its width.
            pairs.sort_by_cached_key(|&(one, other)| {
                let mut links = links.clone();
                sets::toggle(&mut links.0[one], other);
                sets::toggle(&mut links.0[other], one);
                let cells = |(clique, size): (&Vec<usize>, &f64)| {
                    size.powf(links.eliminate(clique[0]).len() as f64 / clique.len() as f64)
                };
                self.cliques.iter().zip(&self.sizes).map(cells).sum::<f64>().to_bits()
            });
        }
        pairs
    }
}
