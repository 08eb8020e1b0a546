"""The checks of fit, on 20 items, 824 states and 100,000 people."""

from harness import Row, timed
from workloads import true_model

import learnspace as ls


def run():
    model = true_model("class")
    responses = ls.Responses(model.simulate(100_000, 1))
    for check in (ls.predictive_fit, ls.check_people, ls.check_items, ls.check_pairs):
        seconds, _ = timed(lambda check=check: check(model, responses))
        yield Row(f"{check.__name__}, 100,000 people", seconds)
    fit = model.fit(model.simulate(2000, 1), starts=1)
    seconds, draws = timed(lambda: ls.sample_posterior(fit, 500))
    least = draws.summary()["ess_bulk"].min()
    yield Row("2,000 posterior draws, 2,000 people", seconds, note=f"least ESS {least:.0f}")
