"""A prior for the refits of a large structure: each chance lies near the usual one of its kind."""

import math

import numpy as np

from .. import _core
from ..models.blim import Blim
from ..runtime import Floats, Run, to_json
from ._evidence import expected_answers

#: A prior is worth at most this many observations, however alike the chances seem.
MOST_OBSERVATIONS = 25.0
#: The standard deviation of a normal distribution, in median absolute deviations.
_SD_PER_MAD = 1.48


def _beta_prior(chances: Floats, observations: Floats) -> tuple[float, float]:
    """The usual one among the better known `chances`, and what their likeness is worth."""
    known = chances[observations >= np.median(observations[observations > 0])]
    usual = float(np.median(known).clip(0.02, 0.98))
    variance = float(_SD_PER_MAD * np.median(abs(known - usual))) ** 2
    return usual, 1 / max(variance / (usual * (1 - usual)), 1 / MOST_OBSERVATIONS)


class Anchor:
    """Beta priors for a BLIM under `SimpleLearning`, as wide as its estimates are seen to vary."""

    def __init__(self, model: Blim, data: _core.Data, job: Run) -> None:
        answers, values = expected_answers(model, data, job)[1], model.values.copy()
        self.is_answered = answers.any(axis=0)
        guess, slip = _beta_prior(model.guess, answers[0]), _beta_prior(model.slip, answers[1])
        #: The usual guess, and the usual slip.
        self.usual = np.minimum([[guess[0]], [slip[0]]], 0.3)
        self._answers, self._learners = min(guess[1], slip[1]), MOST_OBSERVATIONS
        for kind, rate in zip(("guess", "slip"), self.usual, strict=True):
            values[model.named.positions(kind)] = rate

        is_logit = bool(model.named.positions("learn_logit"))
        #: The places of the chances of learning, or of their logits, with a row a group.
        self.learning = np.reshape(
            model.named.positions("learn_logit" if is_logit else "learn"), (-1, len(model.items))
        )
        for places in self.learning:
            chances = 1 / (1 + np.exp(-values[places])) if is_logit else values[places]
            chance, learners = _beta_prior(chances, answers.min(axis=0))
            values[places] = math.log(chance / (1 - chance)) if is_logit else chance
            self._learners = min(self._learners, learners)
        self._usual_model = model.core.with_values(values)

    def costs(self, model: Blim) -> Floats:
        """The nats that each guess, and each slip, costs by lying above the usual one."""
        usual = self.usual
        rates = np.clip([model.guess, model.slip], usual, 1 - 1e-9)
        divergence = usual * np.log(usual / rates) + (1 - usual) * np.log((1 - usual) / (1 - rates))
        return np.asarray(self._answers * divergence)

    def problem(self, model: Blim, data: _core.Data, held: list[int]) -> _core.Problem:
        """The fit of `model` under this prior, with the `held` parameters where they are."""
        values = model.values.tolist()
        bounds = [(at, values[at], values[at]) for at in held]
        constraints = to_json({"informative": True, "bounds": bounds, "ties": []})
        return data.anchored(
            model.core, constraints, self._usual_model, self._answers, self._learners
        )
