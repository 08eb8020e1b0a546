//! Weighted isotonic regression on a partial order, by recursive partitioning.
//!
//! For binomial counts this is the maximum likelihood estimate under the order (Robertson, Wright
//! and Dykstra, 1988). A set is split at its mean by a minimum cut, until no cut helps.

use std::collections::VecDeque;

/// The values nearest to `targets` for which `value[lower] <= value[higher]` in every pair.
pub(super) fn regress(targets: &[f64], weights: &[f64], pairs: &[(usize, usize)]) -> Vec<f64> {
    let mut values = targets.to_vec();
    let mut open = vec![(0..targets.len()).collect::<Vec<_>>()];
    let mut local = vec![usize::MAX; targets.len()];
    while let Some(set) = open.pop() {
        set.iter().enumerate().for_each(|(at, &node)| local[node] = at);
        let inside = |pair: &(usize, usize)| local[pair.0].max(local[pair.1]) != usize::MAX;
        let inner: Vec<_> = pairs.iter().copied().filter(inside).collect();
        let links: Vec<_> = inner.iter().map(|pair| (local[pair.0], local[pair.1])).collect();
        set.iter().for_each(|&node| local[node] = usize::MAX);
        if inner.iter().all(|&(lower, higher)| targets[lower] <= targets[higher]) {
            continue;
        }
        let total: f64 = set.iter().map(|&node| weights[node]).sum();
        let mean = set.iter().map(|&node| weights[node] * targets[node]).sum::<f64>() / total;
        let above = best_upper_set(
            set.iter().map(|&node| weights[node] * (targets[node] - mean)).collect(),
            &links,
            total * 1e-15,
        );
        let part = |wanted| -> Vec<_> {
            set.iter().zip(&above).filter(|pair| *pair.1 == wanted).map(|pair| *pair.0).collect()
        };
        match [part(false), part(true)] {
            parts if parts.iter().any(Vec::is_empty) => {
                set.iter().for_each(|&node| values[node] = mean)
            }
            parts => open.extend(parts),
        }
    }
    values
}

/// The set closed under `links` whose `gains` have the largest sum. Gain flows up the links into
/// losses, and whatever is left over, with all that it can still reach, is that set.
fn best_upper_set(mut gains: Vec<f64>, links: &[(usize, usize)], noise: f64) -> Vec<bool> {
    let mut touching = vec![Vec::new(); gains.len()];
    for (link, &(lower, higher)) in links.iter().enumerate() {
        touching[lower].push((link, higher));
        touching[higher].push((link, lower));
    }
    let mut flows = vec![0.0; links.len()];
    loop {
        let mut reached: Vec<_> = gains.iter().map(|&gain| gain > noise).collect();
        let mut queue: VecDeque<_> = (0..gains.len()).filter(|&node| reached[node]).collect();
        let mut came = vec![None; gains.len()];
        let sink = loop {
            let Some(node) = queue.pop_front() else { return reached };
            if gains[node] < -noise {
                break node;
            }
            for &(link, other) in &touching[node] {
                if !reached[other] && (links[link].0 == node || flows[link] > noise) {
                    (reached[other], came[other]) = (true, Some((link, node)));
                    queue.push_back(other);
                }
            }
        };
        let path: Vec<_> = std::iter::successors(came[sink], |&(_, node)| came[node]).collect();
        let source = path.last().map_or(sink, |step| step.1);
        let backward = path.iter().filter(|(link, from)| links[*link].0 != *from);
        let amount =
            backward.map(|step| flows[step.0]).fold(gains[source].min(-gains[sink]), f64::min);
        path.iter().for_each(|&(link, from)| {
            flows[link] += if links[link].0 == from { amount } else { -amount }
        });
        gains[source] -= amount;
        gains[sink] += amount;
    }
}
