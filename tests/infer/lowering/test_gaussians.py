"""The fold of Gaussian groups, and of whatever else is exact, against closed forms."""

import numpy as np
from networks import YES_NO, binary
from pytest import approx
from scipy import stats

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
