"""The fold of Gaussian groups, and of whatever else is exact, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from networks import YES_NO, binary
from pytest import approx
from scipy import special, stats

import likeliest as lk
from likeliest.infer.lowering.gaussians import lower_nodes
from likeliest.infer.settings import DEFAULTS
from likeliest.model.findings import Findings


def fold(net, targets, evidence):
    model = net._model
    numbers = [model.numbers[name] for name in targets]
    return lower_nodes(net._engine.problem("marginals", numbers, Findings.of(model, evidence)), DEFAULTS)


def test_a_group_is_folded_beside_one_that_cannot_be():
    net = lk.Network(
        [
            lk.Gaussian("Seen", 0, 2),
            lk.Gaussian("Z", 0, 1, weights={"Seen": 1}),
            lk.Probit("D", YES_NO, 0, weights={"Z": 1}),
            lk.Gaussian("X", [0, 3], 1, ["D"]),
            lk.Gaussian("Y", 0, 1, weights={"X": 1}),
            binary("Other", [0.5]),
        ]
    )
    problem, number = fold(net, ["X"], {"Seen": 1.0, "Y": 2.0}), net._model.numbers
    assert not problem.continuous.folded and problem.pending == {number["Z"], number["D"]}
    assert problem.findings.measures == {number["Seen"]: 1.0} and len(problem.continuous.whole.pending) == 5
    assert problem.conditionals[number["X"]].means == approx([1, 2.5])
    logs = problem.log_scale + np.log(problem.graph.tables[-1][:, 0])
    assert logs == approx(stats.norm(0, 2).logpdf(1) + stats.norm([0, 3], 2**0.5).logpdf(2))
    assert number["Z"] in fold(net, ["X"], {}).needed()


def fault():
    reading = lk.Gaussian("Reading", 0, [0.1, 8], ["Fault"], weights={"Level": [1, 0]})
    return lk.Network([binary("Fault", [0.001]), lk.Gaussian("Level", 0, 10), reading])


def test_one_interval_is_weighed_by_the_normal_cdf():
    answer = fault().query("Fault", {"Reading": (59.9, 60.1)})
    assert answer.exact and answer["yes"] == approx(0.952393, abs=1e-6)
    logs = np.log([0.001, 0.999]) + stats.norm(0, [100.01**0.5, 8]).logsf(500)
    assert fault().log_evidence({"Reading": (500, None)}) == approx(special.logsumexp(logs))
    # The interval may be on a parent of what is observed.
    inner = fault().log_evidence({"Level": (0, None), "Reading": 0.05, "Fault": "yes"})
    level = stats.norm(0.05 * 100 / 100.01, 100.01**-0.5)
    assert inner.exact and inner == approx(np.log(0.001 * stats.norm(0, 100.01**0.5).pdf(0.05) * level.sf(0)))


def test_the_probability_of_bounds_divides_the_total():
    net = lk.Network([binary("D", [0.5]), lk.Gaussian("X", [0, 1], 1, ["D"], bounds=(0, np.inf))])
    inside = stats.norm([0, 1]).sf(0)
    assert net.query("D", method="elimination").table == approx(inside / inside.sum())
    total = net.log_evidence({"X": 2}, method="elimination")
    assert total == approx(np.log(stats.norm([0, 1]).pdf(2).sum() / inside.sum()))
    assert net.map("D", {"X": (-5, 1)}).log_joint == approx(np.log((0.5 - stats.norm.sf(1)) / inside.sum()))


@pytest.mark.parametrize("finding", [2.0, (1, 3), (900, None)])
def test_a_finding_of_any_family_is_a_likelihood(finding):
    wait = lk.Continuous("W", lambda d, x: stats.expon(scale=x * (1 + (d == "no"))), ["D", "X"])
    net = lk.Network([binary("D", [0.3]), lk.Equation("X", "Lognormal(0, 1)"), wait])
    scales = np.array([1.5, 3])
    if isinstance(finding, float):
        logs = -finding / scales - np.log(scales)
    else:
        logs = -finding[0] / scales + np.log(-np.expm1((finding[0] - (finding[1] or np.inf)) / scales))
    logs, evidence = logs + np.log([0.3, 0.7]) + stats.lognorm(1).logpdf(1.5), {"X": 1.5, "W": finding}
    assert net.query("D", evidence, method="elimination").table == approx(special.softmax(logs), rel=1e-9, abs=0)
    assert net.log_evidence(evidence, method="elimination") == approx(special.logsumexp(logs))


def test_the_k_best_keep_an_answer_fifty_stds_away():
    net = lk.Network([lk.Discrete("C", [*"abc"], [0.5, 0.3, 0.2]), lk.Gaussian("X", [0, 5, 50], 1, ["C"])])
    right = [-1.612086, -14.622911, -1252.528376]
    assert [own.log_joint for own in net.top(3, {"X": 0})] == approx(right)
    assert list(net.predict(pd.DataFrame({"X": [0.0]}), top=3)["_log_joint"]) == approx(right)


def test_a_table_below_a_measured_bin_and_a_noisy_chain():
    causes = [binary(f"C{i}", [0.1]) for i in range(14)]
    effect = lk.NoisyOr("E", YES_NO, {"X": {"0 to 9": 0.5}} | {cause.name: 0.2 for cause in causes})
    net = lk.Network([lk.Gaussian("X", 0, 1, bins=[-9, 0, 9]), *causes, effect])
    answers = [net.query("E", {"X": x}, method="elimination")["no"] for x in (-1, 1)]
    assert sorted(answers) == approx([0.5 * 0.98**14, 0.98**14])
