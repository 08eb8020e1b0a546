//! The recent past, as the cases that each have an effect of their own.

use super::Effect;

/// What the effects of traces are called. A trace is a sum of *surprises*, each an answer less its
/// forecast, in which older ones count less.
pub(crate) const TRACES: [&str; 9] = [
    "the last answer",
    "the last 3 answers",
    "the last 10 answers",
    "the last 50 answers",
    "the last answer on the topic",
    "the last 3 answers on the topic",
    "the last 15 answers on the topic",
    "all answers on the topic",
    "answers on topics akin",
];
/// How much of each overall trace is kept at an answer.
pub(super) const KEPT_OVERALL: Effect = [0.0, 0.65, 0.9, 0.98];
/// The same for a topic's traces.
pub(super) const KEPT_ON_TOPIC: Effect = [0.0, 0.7, 0.93, 1.0];
/// The weight of a surprise in each overall trace, which gives them like sizes.
pub(super) const GAIN_OVERALL: Effect = [1.0, 0.8, 0.45, 0.2];

/// The weight of a surprise in each trace of a topic that had so many attempts before.
#[inline(always)]
pub(super) fn gain_on_topic(attempts: u32) -> Effect {
    [1.0, 0.7, 0.4, 4.0 / (4.0 + attempts as f32)]
}

/// The last answers are kept as bits after a leading 1, the latest lowest.
const REMEMBERED: usize = 4;
const RUNS: usize = 2 << REMEMBERED;
/// The last three answers, each with whether it was a retry.
const RETRY_RUNS: usize = 64;
const DOUBLINGS: usize = 12;
/// Seconds in doublings, up to three months.
const PAUSES: usize = 24;
const TRIES: usize = 8;

/// The number of cases of each aspect, in the order of [`Past::cases`].
const SIZES: [usize; ASPECTS] = [
    2 * RUNS,
    2 * RUNS,
    2 * RETRY_RUNS,
    4 * TRIES,
    DOUBLINGS,
    2 * DOUBLINGS,
    DOUBLINGS,
    4 * PAUSES,
    PAUSES,
];
pub(super) const ASPECTS: usize = 9;
const STARTS: [usize; ASPECTS + 1] = {
    let (mut starts, mut aspect) = ([0; ASPECTS + 1], 0);
    while aspect < ASPECTS {
        starts[aspect + 1] = starts[aspect] + SIZES[aspect];
        aspect += 1;
    }
    starts
};
pub(crate) const N_CELLS: usize = STARTS[ASPECTS];

/// A learner's answers on one thing: on everything, on a topic or on an item.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Run {
    pub attempts: u32,
    /// When the last was given.
    pub time: u32,
    /// Whether each was right, the latest in the lowest bit.
    pub rights: u8,
}

impl Run {
    #[inline(always)]
    pub fn push(&mut self, right: bool, time: u32) {
        *self =
            Self { attempts: self.attempts + 1, time, rights: self.rights << 1 | u8::from(right) };
    }

    #[inline(always)]
    fn latest(&self) -> usize {
        let lead = 1 << (self.attempts as usize).min(REMEMBERED);
        lead | (self.rights as usize & (lead - 1))
    }

    /// 0 before any attempt, 1 after a wrong one and 2 after a right one.
    #[inline(always)]
    pub fn last(&self) -> usize {
        usize::from(self.attempts > 0) + (self.rights as usize & 1)
    }
}

/// 0 for 0, and then 1 more at each doubling.
#[inline(always)]
fn doublings(count: u32, cases: usize) -> usize {
    ((u32::BITS - count.leading_zeros()) as usize).min(cases - 1)
}

/// The tries in a row at an item that are told apart.
const MAX_RETRIES: u32 = 10;

/// How an answer follows the one before it.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub enum Step {
    /// To an item, after so many tries at it.
    Retry(u32, u32),
    /// To an item, after another.
    Item(u32, u32),
    /// On a topic, after another.
    Topic(u32, u32),
}

/// The order in which a learner has answered.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Past {
    pub overall: Run,
    /// The last answer's item and topic.
    last: Option<(u32, u32)>,
    /// Whether each answer was to the same item as the one before it.
    retries: u8,
    /// The answers in a row to the last item, and on the last topic.
    streaks: (u32, u32),
}

impl Past {
    /// Whether the last answer was to this item, and whether it was on this topic.
    #[inline(always)]
    pub fn continues(&self, item: u32, topic: u32) -> (bool, bool) {
        self.last.map_or((false, false), |last| (last.0 == item, last.1 == topic))
    }

    /// The step to an item, and the one to its topic.
    #[inline(always)]
    pub fn steps(&self, item: u32, topic: u32) -> [Option<Step>; 2] {
        let Some((last_item, last_topic)) = self.last else { return [None; 2] };
        let retry = Step::Retry(item, self.streaks.0.min(MAX_RETRIES));
        let to_item = if item == last_item { retry } else { Step::Item(item, last_item) };
        [Some(to_item), (topic != last_topic).then_some(Step::Topic(topic, last_topic))]
    }

    /// The case of each aspect, for an answer at `time` to an item and a topic with these runs.
    #[inline(always)]
    pub fn cases(&self, item: (u32, &Run), topic: (u32, &Run), time: u32) -> [usize; ASPECTS] {
        let (is_retry, stays) = self.continues(item.0, topic.0);
        let (retry, stay, overall) = (usize::from(is_retry), usize::from(stays), &self.overall);
        let tries = if is_retry { self.streaks.0 } else { item.1.attempts };
        let pause = |run: &Run| match run.attempts {
            0 => 0,
            _ => doublings(time.saturating_sub(run.time), PAUSES),
        };
        let was_right = overall.rights as usize & 1;
        let mut cases = [
            2 * overall.latest() + stay,
            2 * topic.1.latest() + stay,
            2 * (8 * (self.retries as usize & 7) + (overall.rights as usize & 7)) + retry,
            4 * (tries as usize).min(TRIES - 1) + 2 * (item.1.rights as usize & 1) + retry,
            doublings(overall.attempts, DOUBLINGS),
            2 * doublings(self.streaks.1, DOUBLINGS) + stay,
            doublings(topic.1.attempts, DOUBLINGS),
            4 * pause(overall) + 2 * was_right + retry,
            pause(topic.1),
        ];
        for aspect in 0..ASPECTS {
            cases[aspect] += STARTS[aspect];
        }
        cases
    }

    #[inline(always)]
    pub fn push(&mut self, item: u32, topic: u32, right: bool, time: u32) {
        let (is_retry, stays) = self.continues(item, topic);
        self.overall.push(right, time);
        self.retries = self.retries << 1 | u8::from(is_retry);
        self.streaks =
            (u32::from(is_retry) * self.streaks.0 + 1, u32::from(stays) * self.streaks.1 + 1);
        self.last = Some((item, topic));
    }
}

/// What each case is called, in the order of the cells. Answers are listed from the earliest.
pub(crate) fn case_names() -> Vec<String> {
    let answer = |bit: usize| ["wrong", "right"][bit & 1];
    let run = |code: usize| match code.checked_ilog2() {
        None => "unused".into(),
        Some(0) => "nothing".into(),
        Some(n) => (0..n).rev().map(|back| answer(code >> back)).collect::<Vec<_>>().join(", "),
    };
    let from = |doublings: usize| format!("{}+", (1usize << doublings) / 2);
    let topic = |case: usize| ["another topic", "same topic"][case & 1];
    let item = |case: usize| ["another item", "same item"][case & 1];
    let name = |aspect: usize, case: usize| match aspect {
        0 => format!("after {}; {}", run(case / 2), topic(case)),
        1 => format!("after {} on this topic; {}", run(case / 2), topic(case)),
        2 => {
            let retry = |back: usize| ["", " on a retry"][(case / 16) >> back & 1];
            let one = |back: usize| format!("{}{}", answer((case / 2) >> back), retry(back));
            format!("after {}, {}, {}; {}", one(2), one(1), one(0), item(case))
        }
        3 => format!(
            "{} tries at this item, the last {}; {}",
            case / 4,
            answer(case / 2),
            item(case)
        ),
        4 => format!("{} answers in all", from(case)),
        5 => format!("{} answers in a row on one topic; {}", from(case / 2), topic(case)),
        6 => format!("{} answers on this topic", from(case)),
        7 => format!(
            "{} seconds after a {} answer; {}",
            from(case / 4),
            answer(case / 2),
            item(case)
        ),
        _ => format!("{} seconds away from this topic", from(case)),
    };
    (0..ASPECTS).flat_map(|aspect| (0..SIZES[aspect]).map(move |case| name(aspect, case))).collect()
}
