"""Likelihoods that span more than a float can, against closed forms."""

import math

import pandas as pd
import pytest
from networks import YES_NO, binary
from pytest import approx
from scipy import special, stats

import likeliest as lk

CAUSE = binary("A", [0.5], states=["a", "b"])


def against(count, parent="A"):
    """Tests that each multiply the odds of the parent's second state by 99."""
    tests = [binary(f"T{i}", [0.01, 0.99], parent) for i in range(count)]
    return tests, {test.name: "yes" for test in tests}


@pytest.mark.parametrize("count", [100, 166, 174, 200])
def test_a_number_and_tests_that_pull_far_in_opposite_ways(count, method):
    tests, evidence = against(count)
    net, log_odds = lk.Network([CAUSE, lk.Gaussian("X", [0, 40], 1, ["A"]), *tests]), count * math.log(99) - 800
    evidence["X"], right = 0.0, [special.expit(-log_odds), special.expit(log_odds)]
    assert net.query("A", evidence, method=method).table == approx(right, rel=1e-9, abs=0)
    assert net.mpe(evidence, method=method).assignment == {"A": "b" if log_odds > 0 else "a"}
    total = math.log(0.5) + stats.norm.logpdf(0) + count * math.log(0.01) - special.log_expit(-log_odds)
    assert net.log_evidence(evidence, method=method) == approx(total)
    assert net.predict_proba(pd.DataFrame([evidence]), "A")["A=b"][0] == approx(right[1], rel=1e-9, abs=0)


def test_a_number_against_a_likelihood():
    net = lk.Network([CAUSE, lk.Gaussian("X", [0, 40], 1, ["A"])])
    answer = net.query("A", {"X": 0, "A": {"a": 1e-165, "b": 1e165}})
    assert answer["b"] == approx(math.exp(330 * math.log(10) - 800), rel=1e-9, abs=0)


@pytest.mark.parametrize("observed", [True, False])
def test_a_probit_far_out_keeps_its_digits(observed):
    tests, evidence = against(175, "P" if not observed else "A")
    probit = lk.Probit("P", YES_NO, [40, -40] if observed else 0, ["A"] * observed, weights={"X": 1})
    net = lk.Network([CAUSE, lk.Gaussian("X", 0, 99), probit, *tests])
    answer = net.query("A", evidence | {"X": 0, "P": "yes"}) if observed else net.query("P", evidence | {"X": 40})
    assert answer.exact and answer.table[1] == approx(special.expit(175 * math.log(99) + stats.norm.logcdf(-40)))


def test_the_k_best_lose_no_answer():
    def sensor(std):
        return lk.Network([CAUSE, lk.Gaussian("X", [0, 1], std, ["A"])])

    ranking = sensor(0.01).top(2, {"X": 0}, "A")
    assert [own.log_joint for own in ranking] == approx(math.log(0.5) + stats.norm([0, 1], 0.01).logpdf(0))
    assert sensor(1e-5).query("A", {"X": 0}).table.tolist() == [1, 0] and sensor(1e-5).map("A", {"X": 0}).optimal
    with pytest.raises(lk.QueryError, match=r"too unlikely to be ranked\. Ask for the best 1"):
        sensor(1e-5).top(2, {"X": 0}, "A")


def test_the_state_that_fits_a_number_best_may_be_ruled_out():
    net = lk.Network([CAUSE, binary("sure", [0, 1], "A"), lk.Gaussian("X", [0, 1], 1e-5, ["A"])])
    evidence = {"X": 0, "sure": "yes"}
    assert net.query("A", evidence)["b"] == 1
    assert net.log_evidence(evidence) == approx(math.log(0.5) + stats.norm(1, 1e-5).logpdf(0))


def test_a_finding_in_a_tail_does_not_starve_the_estimate_of_a_leaf():
    hidden = [lk.Gaussian("H", [0, 1], 1, ["A"]), lk.Gaussian("X", 0, 0.1, weights={"H": 1})]
    net = lk.Network([CAUSE, *hidden, lk.Equation("L", "Lognormal(0, 0.5) + H")])
    marginals = net.marginals({"X": 6}, rng=0)
    assert marginals.estimated == ("L",) and marginals["A"]["b"] == approx(special.expit(11 / 2.02))
    mean = marginals["H"].mean + math.exp(0.125)
    assert abs(marginals["L"].mean - mean) < 4 * marginals["L"].standard_error < 0.01
    run = marginals.sampling
    again = net.query("L", {"X": 6}, method=run.method, samples=run.samples, rng=run.seed, trace=True)
    assert again.mean == marginals["L"].mean and "quadrature" in str(again.trace)
    total = net.log_evidence({"X": 6}, method="importance_sampling", rng=0)
    assert total == approx(net.log_evidence({"X": 6}))


def test_a_sum_that_is_observed_needs_no_weighing():
    parts = [
        lk.Gaussian("x", 0, 1),
        lk.Gaussian("y", 0, 1),
        lk.Equation("sum", "x + y"),
        lk.Equation("square", "x * x"),
    ]
    net = lk.Network(parts)
    drawn = net.sample(99, {"sum": 2}, rng=0)
    assert drawn.exact and drawn["x"] + drawn["y"] == approx(2)
    assert net.query("square", {"sum": 2}, rng=0).mean == approx(1.5, abs=0.02)
