"""Small questions on which sampling from the prior is confidently wrong. The right values are closed forms or
quadratures."""

import math

import numpy as np
import pytest
from networks import binary
from scipy import stats

import likeliest as lk


def readings(count, freedom):
    return [lk.Continuous(f"R{i}", lambda m: stats.t(freedom, m, 0.1), ["M"]) for i in range(count)]


FAULT = [binary("Fault", [0.001]), lk.Gaussian("Level", 0, 10)]
FAULT.append(lk.Gaussian("Reading", 0, [0.1, 8], ["Fault"], weights={"Level": [1, 0]}))
RARE_FAULT = [
    binary("Fault", [1e-4]),
    lk.Gaussian("Level", 0, [100, 1], ["Fault"]),
    lk.Continuous("Reading", lambda level: stats.t(3, level, 0.1), ["Level"]),
]
X = lk.Gaussian("X", 0, 1)
ALARM = lk.Categorical("Alarm", ["yes", "no"], lambda x: [p := np.where(x > 5, 0.9, 1e-9), 1 - p], ["X"])
RATE = [lk.Continuous("Rate", stats.gamma(3, scale=0.5)), lk.Continuous("Calls", stats.poisson.freeze, ["Rate"])]
# The nodes, the findings, the target or None for ln P(e), the right value, and its last digit.
CASES = {
    "a rare fault": (RARE_FAULT, {"Reading": 50}, "Fault", 0.998493, 1e-6),
    "its total": (RARE_FAULT, {"Reading": 50}, None, -14.857942, 1e-6),
    "a skewed cost": (
        [*FAULT, lk.Equation("Cost", "Lognormal(0, 1)", ["Fault"])],
        {"Reading": 60},
        "Fault",
        0.952432,
        1e-6,
    ),
    "bounds elsewhere": ([*FAULT, lk.Gaussian("Z", 0, 1, bounds=(-5, 5))], {"Reading": 60}, "Fault", 0.952432, 1e-6),
    "an interval": (FAULT, {"Reading": (59.9, 60.1)}, "Fault", 0.952393, 1e-6),
    "two clusters": (
        [lk.Gaussian("M", 0, 1), *readings(6, 3)],
        {f"R{i}": x for i, x in enumerate([2.3, 2.4, 5.9, 6.0, 6.0, 6.1])},
        "M",
        5.97264,
        1e-5,
    ),
    "an alarm in a tail": ([X, ALARM], {"Alarm": "yes"}, "X", 5.16648, 1e-5),
    "a rare loss": (
        [binary("Disaster", [1e-7]), lk.Equation("Loss", 'If(Disaster = "yes", 1e10, 0) + Lognormal(4, 0.5)')],
        {},
        "Loss",
        1000 + math.exp(4.125),
        1e-9,
    ),
    "a loss in a tail": ([X, lk.Equation("Loss", "If(X > 5, 1e9, 0) + Normal(10, 1)")], {}, "Loss", 296.652, 1e-3),
    "many calls": (RATE, {"Calls": 30}, "Rate", 11, 0),
    "a vague prior": (
        [lk.Gaussian("M", 0, 1000), *readings(20, 4)],
        {f"R{i}": 3 + 0.1 * stats.norm.ppf((i + 0.5) / 20) for i in range(20)},
        "M",
        3,
        0,
    ),
}


def answer(case, **options):
    """Return the gap to the right value, the standard error, and the error that is useful."""
    nodes, findings, target, right, digit = CASES[case]
    net = lk.Network(nodes)
    if target is None:
        total = net.log_evidence(findings, rng=0, **options)
        return abs(total - right) - digit, total.standard_error, 0.02
    own = net.marginals(findings, None if "Fault" in net else [target], rng=0, **options)[target]
    if len(own):
        return abs(own["yes"] - right) - digit, own.standard_error["yes"], 0.005
    return abs(own.mean - right) - digit, own.standard_error, 0.02 * own.std


@pytest.mark.parametrize("method", [None, "sequential_monte_carlo"])
@pytest.mark.parametrize("case", CASES)
def test_they_are_right_and_useful(case, method):
    gap, error, useful = answer(case, method=method)
    assert gap <= 4 * error and error < useful / (1 if method else 100)


@pytest.mark.parametrize("method", ["likelihood_weighting", "importance_sampling"])
@pytest.mark.parametrize("case", CASES)
def test_a_textbook_sampler_is_right_or_refuses(case, method):
    try:
        gap, error, _ = answer(case, method=method, samples=20_000)
    except lk.TooFewSamples:
        return
    assert gap <= 4 * error


@pytest.mark.parametrize("case", ["a skewed cost", "bounds elsewhere", "an interval"])
def test_what_is_unrelated_leaves_an_answer_exact(case):
    assert answer(case)[1] == 0


@pytest.mark.parametrize(("case", "std"), [("two clusters", 0.0854), ("a rare loss", 1e10 * 1e-7**0.5)])
def test_the_std_takes_in_what_is_rare(case, std):
    for method in (None, "sequential_monte_carlo"):
        assert answer(case, method=method)[2] == pytest.approx(0.02 * std, rel=0.1 if method else 1e-3)


def test_weighted_draws_find_the_fault_or_are_refused():
    net = lk.Network([*RARE_FAULT, lk.Equation("Twice", "2 * Level")])
    drawn = net.sample(4000, {"Reading": 50}, rng=0)
    assert not drawn.exact and drawn.effective_samples > 1000 and (drawn["Twice"] == 2 * drawn["Level"]).all()
    assert drawn.weights @ (drawn["Fault"] == "yes") == pytest.approx(0.998493, abs=0.003)
    with pytest.raises(lk.TooFewSamples):
        net.sample(4000, {"Reading": 50}, method="likelihood_weighting", rng=0)
