//! Simulated learners, put through a test in parallel.

use std::sync::Arc;

use rand::RngExt;
use rayon::prelude::*;

use super::{Assessment, Next, Plan, Reason, Response};
use crate::model::{Model, State};
use crate::runtime::{Control, ensure_room, random};
use crate::{Result, error::fail};

/// The most learners times variables and questions in one study.
const MAX_CELLS: usize = 1 << 28;

/// How one simulated learner's test went.
#[derive(Debug, Clone)]
pub struct Learner {
    /// Each question's item and the category of its answer.
    pub answers: Vec<(u32, u8)>,
    /// Why the test ended.
    pub reason: Reason,
    /// The true level of each reported variable.
    pub truth: Vec<u16>,
    /// The state that the test reported.
    pub state: State,
    /// The final mastery of each reported variable.
    pub mastery: Vec<f64>,
}

/// Tests `n` learners who are drawn from `truth`, and answer as it says. A seed gives the same
/// learners under every plan, so that plans are compared on like terms.
pub fn study(
    plan: &Arc<Plan>,
    truth: &Model,
    n: usize,
    seed: u64,
    control: &Control,
) -> Result<Vec<Learner>> {
    let (start, real) = (plan.start(), truth.design());
    let skills: Vec<_> = real.reported().map(|at| real.variable_names[at].as_str()).collect();
    if start.items() != &real.item_names
        || start.skills() != skills
        || real.items.iter().enumerate().any(|(at, item)| item.right != start.top(at))
    {
        fail!(
            Model,
            "the true model must have the same items and skills as the tested one, in the same \
             order"
        );
    }
    if !plan.settings.pilot.is_empty() {
        fail!(Model, "a design study takes no pilot items, which change no result; exclude them");
    }
    let width = real.variables.len() + plan.usual_length();
    if n.saturating_mul(width) > MAX_CELLS {
        fail!(
            TooLarge,
            "a study of {n} learners passes the limit of {MAX_CELLS} results; run several with \
             other seeds"
        );
    }
    // The caller will copy each number into a column.
    let bytes = size_of::<Learner>() + 3 * size_of::<f64>() * width;
    ensure_room(&[n, bytes], || format!("a study of {n} learners"))?;
    let group = real.group(plan.settings.group.as_deref().filter(|_| !real.groups().is_empty()))?;
    let learner = |index: u64| {
        control.step()?;
        let random = &mut random(seed, index);
        let classes = truth.draw_state(group, random);
        let (mut test, mut answers) = (Assessment::new(plan.clone(), random.random()), Vec::new());
        let reason = loop {
            match test.next_step() {
                Next::Ask(question) => {
                    control.check()?;
                    let item = real.item_names.position(&question.item)?;
                    let category = truth.draw_answer(item, &classes, random);
                    let is_unsure = category > real.items[item].right;
                    test.record(
                        question,
                        if is_unsure { Response::DontKnow } else { Response::Category(category) },
                    )?;
                    answers.push((item as u32, category as u8));
                }
                Next::Done(reason) => break reason,
                Next::Choose => fail!(
                    Model,
                    "a design study runs without Python, so it needs one of the built-in \
                     selection rules"
                ),
            }
        };
        let truth = real.reported().map(|at| classes[real.variables[at].probe]).collect();
        Ok(Learner {
            answers,
            reason,
            truth,
            state: test.belief.state(),
            mastery: test.belief.mastery(),
        })
    };
    (0..n as u64).into_par_iter().map(learner).collect()
}
