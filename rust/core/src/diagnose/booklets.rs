//! People by the set of items that they answered, for statistics that compare observed shares.
//!
//! Such a share estimates the model's only if being asked does not depend on the answers. That holds
//! for booklets and for chance omissions, and not for an adaptive test, so it is checked.

use hashbrown::HashMap;

use super::{Part, chi_squared_tail, residuals::FEWEST, score};
use crate::answers::{Answer, Responses};
use crate::model::Design;
use crate::{Result, error::fail};

/// The chance of refusing answers whose gaps are in fact at random.
const FALSE_ALARM: f64 = 1e-4;

/// The patterns that answer the same items.
pub(super) struct Booklet {
    pub items: Vec<usize>,
    pub patterns: Vec<usize>,
    pub people: f64,
}

/// The category of a single answer.
pub(super) fn category(answer: Answer) -> usize {
    answer.symbol as usize - 1
}

fn booklets_of(data: &Responses) -> Vec<Booklet> {
    let (mut booklets, mut places) = (Vec::new(), HashMap::<Vec<usize>, usize>::new());
    let mut items = Vec::new();
    for pattern in data.weighted_patterns().into_iter().map(|at| at as usize) {
        items.clear();
        data.for_each_answer(pattern, |answer| items.push(answer.item as usize));
        let place = *places.entry_ref(&items[..]).or_insert_with(|| {
            booklets.push(Booklet { items: items.clone(), patterns: Vec::new(), people: 0.0 });
            booklets.len() - 1
        });
        booklets[place].patterns.push(pattern);
        booklets[place].people += data.weights()[pattern];
    }
    booklets
}

/// An item whose score differs beyond doubt between those who answered another and those who did
/// not, and that other.
fn selective(design: &Design, data: &Responses, booklets: &[Booklet]) -> Option<[usize; 2]> {
    let n = design.items.len();
    // For an item and another, the people who answered both, and their score on the first.
    let (mut people, mut scores, mut squares) = (vec![0.0; n * n], vec![0.0; n * n], vec![0.0; n]);
    for booklet in booklets {
        let mut sums = vec![0.0; n];
        for &pattern in &booklet.patterns {
            data.for_each_answer(pattern, |answer| {
                let item = answer.item as usize;
                let own = score(design.items[item].right, category(answer));
                sums[item] += data.weights()[pattern] * own;
                squares[item] += data.weights()[pattern] * own * own;
            });
        }
        for &item in &booklet.items {
            for &other in &booklet.items {
                people[item * n + other] += booklet.people;
                scores[item * n + other] += sums[item];
            }
        }
    }
    let differs = |&[item, other]: &[usize; 2]| {
        let (all, with) = (people[item * n + item], people[item * n + other]);
        let mean = scores[item * n + item] / all;
        let variance = (squares[item] / all - mean * mean) * with * (all - with) / all;
        // One stray answer's worth of variance keeps rare errors from counting as evidence.
        let statistic = (scores[item * n + other] - with * mean).powi(2) / (variance + 1.0);
        with.min(all - with) >= FEWEST
            && chi_squared_tail(statistic, 1.0).is_some_and(|p| p * ((n * n) as f64) < FALSE_ALARM)
    };
    (0..n).flat_map(|item| (0..n).map(move |other| [item, other])).find(differs)
}

/// The booklets of a group, unless its answers do not suit the named `statistic`.
pub(super) fn booklets(statistic: &str, design: &Design, (_, data): &Part) -> Result<Vec<Booklet>> {
    const INSTEAD: &str = "check_items and check_pairs hold for such answers";
    if data.has_repeats() {
        fail!(Data, "{statistic} takes one answer to an item, and some are repeated. {INSTEAD}");
    }
    let booklets = booklets_of(data);
    if let Some(pair) = (booklets.len() > 1).then(|| selective(design, data, &booklets)).flatten() {
        let [item, other] = pair.map(|at| &design.item_names[at]);
        fail!(
            Data,
            "{statistic} needs gaps that do not depend on the answers, but those who answered \
             {other:?} did differently on {item:?} from those who did not, as in an adaptive \
             test. {INSTEAD}"
        );
    }
    Ok(booklets)
}
