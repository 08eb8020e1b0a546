"""A year in a simulated school that follows none of our models, and the cost of serving it."""

import sys
import time
import timeit

import numpy as np
import polars as pl
from bench_course import LOGS, SHARED, auc

import learnspace as ls

sys.path.append(str(SHARED))
COLUMNS = ["Work", "Result"]


def course_of(world):
    hard, soft = (world.links.filter(strength=kind).drop("strength") for kind in ("hard", "soft"))
    return ls.Course(
        ls.Structure.from_prerequisites(hard, world.names),
        world.items,
        soft=soft,
        taught=dict(world.topics.select("item", "taught").rows()),
        domain=dict(world.topics.select("item", "domain").rows()),
    )


def placed(course, pupil, seed):
    from world import moment

    learner = course.learner(grade=pupil.grade)
    test = ls.Assessment(learner, stop=ls.stop.Questions(25), seed=seed)
    while question := test.next_question():
        test.record(question, pupil.answer(question.item, moment(0), practice=False))
    learner.absorb(test, at=moment(0))
    return learner


def placement(world, course, n):
    from world import moment

    pupils = enumerate(world.enrol(n, seed=2))
    return np.mean(
        [(placed(course, one, k).mastery() > 0.5) == one.knows(moment(0)) for k, one in pupils]
    )


def tracking(world, course, n):
    """The accuracy on day 91 on all topics, and on those that were practised."""
    from world import moment

    log = world.history(pupils := world.enrol(n, seed=3), days=90)
    is_right = (course.mastery(log, at=moment(91)) > 0.5) == [
        one.knows(moment(91)) for one in pupils
    ]
    practised = (
        log.filter("practice").join(world.items, on="item").select("person", "skill").unique()
    )
    topics = practised["skill"].replace_strict(world.index).to_numpy()
    return is_right.mean(), is_right[practised["person"].to_numpy(), topics].mean()


def teaching(world, course, n):
    """The topics gained in 60 days, by learners who are stored each day and under a syllabus."""
    from world import ATTEMPTS_A_DAY, moment

    def gained(pupil, before):
        return pupil.knows(moment(61)).sum() - before

    ours = []
    for k, pupil in enumerate(world.enrol(n, seed=4)):
        before, text = pupil.knows(moment(0)).sum(), placed(course, pupil, k).to_json()
        for day in range(1, 61):
            learner = ls.Learner.from_json(course, text)
            for at in (moment(day, attempt) for attempt in range(ATTEMPTS_A_DAY)):
                item = learner.next_item(at=at)
                learner.record(item, pupil.answer(item, at), at=at)
            text = learner.to_json()
        ours.append(gained(pupil, before))
    pupils = world.enrol(n, seed=4)
    before = [pupil.knows(moment(0)).sum() for pupil in pupils]
    world.history(pupils, days=60)
    return np.mean(ours), np.mean(list(map(gained, pupils, before, strict=True)))


def serving(world, course):
    from world import moment

    (pupil,) = world.enrol(1, seed=5)
    learner, answers = course.learner(grade=pupil.grade), []
    for at in (moment(n // 6, n % 6) for n in range(2000)):
        answers.append((item := learner.next_item(at=at), pupil.answer(item, at), at))
        learner.record(*answers[-1])
    text, fresh, start = learner.to_json(), course.learner(grade=pupil.grade), time.perf_counter()
    for answer in answers:
        fresh.record(*answer)
    recording = (time.perf_counter() - start) / len(answers)

    def request():
        own = ls.Learner.from_json(course, text)
        own.record(item, True, at=moment(400))
        own.next_item()
        own.to_json()

    whole = min(timeit.repeat(request, number=20, repeat=10)) / 20
    yield ["Record an answer", f"{recording * 1e6:.1f} µs"]
    yield ["A request after 2,000 answers", f"{whole * 1e3:.2f} ms, {len(text) / 1e3:.0f} kB"]


def replay(n=500, asked=5):
    """Real learners: their other answers, forecast from a few that are chosen or drawn."""
    log = pl.read_parquet(LOGS / "junyi" / "log.parquet").unique(
        ["person", "item"], maintain_order=True
    )
    is_new = pl.col("person").rank("dense") <= n
    links = pl.read_csv(LOGS / "junyi" / "prerequisites.csv")
    course = ls.Course(soft=links, learning=False).fit(log.filter(~is_new)).predictive
    for rule in ("information_gain", "random"):
        rows = []
        for own in log.filter(is_new, pl.col("item").is_in(course.items)).partition_by("person"):
            pool = dict(own.filter(split="train").select("item", "correct").rows())
            others, learner = set(course.items) - set(pool), course.learner()
            test = ls.Assessment(learner, None, rule, ls.stop.Questions(asked), 1, exclude=others)
            while question := test.next_question():
                test.record(question, pool[question.item])
            learner.absorb(test)
            held = own.filter(split="test").select("item", "correct").rows()
            rows += [(correct, learner.chance(item)) for item, correct in held]
        correct, chance = np.array(rows).T
        yield [f"junyi after {asked} questions by {rule}", f"AUC {auc(correct > 0, chance):.4f}"]


def run(subject="Mathematics", n=200):
    if not LOGS.is_dir():
        yield ["The reference data are not beside the checkout", ""]
        return
    from world import World

    world = World(subject)
    course = course_of(world).fit(world.history(world.enrol(2000, seed=1), days=90)).predictive
    yield ["Topics classed rightly after 25 questions", f"{placement(world, course, n):.3f}"]
    yield ["On day 91, all and practised", "{:.3f}, {:.3f}".format(*tracking(world, course, n))]
    yield ["Topics gained, and by syllabus", "{:.1f}, {:.1f}".format(*teaching(world, course, n))]
    yield from serving(world, course)
    yield from replay()
