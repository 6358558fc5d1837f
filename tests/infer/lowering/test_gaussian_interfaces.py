"""Groups with no exact answer, whose Gaussian top is integrated out before the estimate."""

import math

import numpy as np
import pytest
from networks import YES_NO, binary
from pytest import approx
from scipy import stats
from test_gaussian_groups import by_fractions, chain, kalman, random_nodes
from test_gaussians import fold

import likeliest as lk


def test_a_long_chain_leaves_one_variable():
    nodes, evidence = chain(400)
    net, (total, means, variances) = (
        lk.Network([*nodes, lk.Probit("P", YES_NO, 0, weights={"X399": 1})]),
        kalman(evidence.values()),
    )
    evidence["P"], spread = "yes", (1 + variances[-1]) ** 0.5
    assert {net.variables[v] for v in fold(net, [], evidence).pending if v > 398} == {"X399", "P"}
    z = means[-1] / spread
    assert net.log_evidence(evidence) == approx(total + stats.norm.logcdf(z), abs=1e-3)
    assert net.query("X399", evidence).mean == approx(
        means[-1] + variances[-1] / spread * stats.norm.pdf(z) / stats.norm.cdf(z), abs=1e-3
    )


@pytest.mark.parametrize("seed", range(6))
def test_the_new_nodes_have_the_posterior_of_the_old(seed):
    rng = np.random.default_rng(seed)
    nodes, evidence = random_nodes(rng, (0.5, 1, 2), 10, ["S"], 2), {"x3": 1.0, "x8": -1.0}
    net = lk.Network([binary("S", [0.5]), *nodes, lk.Equation("L", "x1 * x6")])
    problem = fold(net, ["x2", "x9"], evidence | {"L": (0, 1), "x5": (0, None)})
    new = [problem.graph.nodes[net._model.numbers[name]] for name in ("x1", "x5", "x6", "x2", "x9")]
    new = [node for node in new if net._model.numbers[node.name] in problem.new_parents]
    twin, places = lk.Network([net["S"], *new]), [int(node.name[1]) for node in new]
    for row, state in enumerate(YES_NO):
        joint, (_, mean, cov) = (
            twin.query([node.name for node in new], {"S": state}),
            by_fractions(nodes, evidence, row),
        )
        inner = [i for i, node in enumerate(new) if node.name in ("x1", "x5", "x6")]
        assert joint.mean == approx(mean[places]) and joint.std**2 == approx(cov.diagonal()[places])
        assert joint.covariance[inner] == approx(cov[places][:, places][inner])


def test_a_sum_that_is_observed_leaves_its_terms_tied():
    terms = [lk.Gaussian("x", 0, 1), lk.Gaussian("y", 0, 1), lk.Equation("sum", "x + y")]
    assert lk.Network([*terms, lk.Equation("p", "x * y")]).query("p", {"sum": 2}).mean == approx(0.5, abs=0.01)


def test_a_switch_below_the_group_is_no_parent_of_it():
    net = lk.Network(
        [
            lk.Gaussian("X", 0, 1),
            lk.Categorical("D", YES_NO, lambda x: [1.0 * (x > 0), 1.0 * (x <= 0)], ["X"]),
            lk.Gaussian("Y", [1, 0], 1, ["D"], weights={"X": 1}),
        ]
    )
    assert net.query("Y", rng=0).mean == approx(0.5, abs=0.01)
    weights = [stats.norm(1, 2**0.5).pdf(1) / 2, stats.norm(0, 2**0.5).pdf(1) * stats.norm.cdf(-math.sqrt(0.5))]
    assert net.query("D", {"Y": 1}, rng=0)["yes"] == approx(weights[0] / sum(weights), abs=0.005)
