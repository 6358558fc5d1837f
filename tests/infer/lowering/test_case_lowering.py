"""Frames with continuous findings, against a loop over their rows."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from networks import YES_NO, binary
from pytest import approx
from scipy import special, stats

import likeliest as lk
from likeliest.infer.batches import Batch

EXACT = {"method": "elimination"}


@pytest.fixture
def alone(monkeypatch):
    """The cases that left the kernel's loop."""
    left, marginals = [], Batch._marginals
    monkeypatch.setattr(
        Batch, "_marginals", lambda self, query, *rest: left.append(query) or marginals(self, query, *rest)
    )
    return left


def check(net, frame, targets):
    answers = net.predict_proba(frame, targets, **EXACT)
    for row, answer in zip(frame.to_dict("records"), answers.to_dict("records"), strict=True):
        try:
            marginals = net.marginals(row, targets, **EXACT)
        except lk.Error as error:
            assert answer["_status"] == ("impossible" if isinstance(error, lk.ImpossibleEvidence) else "invalid")
            continue
        for name, own in marginals.items():
            assert [answer[f"{name}={state}"] for state in own] == approx(list(own.values()), rel=1e-9, abs=0)
            if net[name].continuous:
                assert (answer[f"{name}_mean"], answer[f"{name}_std"]) == approx((own.mean, own.std))
        try:
            assert answer["_log_evidence"] == approx(net.log_evidence(row, **EXACT))
        except lk.QueryError:
            assert math.isnan(answer["_log_evidence"])
    return answers


def random_network(rng, n_discrete):
    nodes = [
        binary("d0", [0.4]),
        *(binary(f"d{i}", rng.uniform(0.1, 0.9, 2), f"d{i - 1}") for i in range(1, n_discrete)),
    ]
    for i in range(5):
        parents = [f"d{j}" for j in range(n_discrete) if rng.random() < 0.3]
        rows = 2 ** len(parents)
        weights = {f"x{j}": rng.normal(0, 1, rows if i % 2 else ()) for j in range(i) if rng.random() < 0.4}
        bins = [-99, 0, 99] if i == 2 else None
        nodes.append(
            lk.Gaussian(f"x{i}", rng.normal(0, 2, rows), rng.uniform(0.5, 2), parents, weights=weights, bins=bins)
        )
    return lk.Network([*nodes, lk.Continuous("t", lambda d: stats.t(3, 2 * (d == "yes")), ["d1"])])


def cases_of(net, rng, count):
    drawn = net.sample(count, rng=0)
    return pd.DataFrame({v: pd.Series(drawn[v]).where(rng.random(count) < (0.2 if v[0] == "d" else 0.6)) for v in net})


@pytest.mark.parametrize("seed", range(4))
def test_blanks_hidden_groups_and_numeric_targets(seed, alone):
    rng = np.random.default_rng(seed)
    net = random_network(rng, 7 if seed % 2 else 3)
    frame = cases_of(net, rng, 12)
    check(net, frame, [name for name in net if name != "t"])
    assert not alone
    for row, answer in zip(frame.to_dict("records"), net.predict(frame, ["d0", "d2"]).to_dict("records"), strict=True):
        best = net.map(["d0", "d2"], row)
        assert {name: answer[name] for name in ("d0", "d2")} == best.assignment
        assert (answer["_log_joint"], answer["_probability"]) == approx((best.log_joint, best.probability))


def test_many_rows_in_little_memory(alone):
    rng = np.random.default_rng(0)
    net = random_network(rng, 3)
    frame, targets = cases_of(net, rng, 600), ["d0", "x0", "x4"]
    small = net.predict_proba(frame, targets, max_memory="1MB", **EXACT)
    pd.testing.assert_frame_equal(small, net.predict_proba(frame, targets, **EXACT), rtol=1e-10)
    assert not alone
    pd.testing.assert_frame_equal(small[::60], check(net, frame[::60], targets), rtol=1e-10)


def test_responses_intervals_and_rows_with_no_exact_answer(alone):
    frame = pd.DataFrame(
        {
            "Cost": ["3.5", "45", None, "3..4", "3..4", "1e20", "-2"],
            "Buys": [None, "true", None, None, "true", None, "true:0.2,false:3"],
            "Subsidy": [None, "true:4,false:1", None, None, None, None, "false"],
        }
    )
    answers = check(lk.example("harvest"), frame, ["Subsidy"])
    assert list(answers["_status"]) == ["ok"] * 4 + ["invalid"] * 2 + ["ok"] and len(alone) == 2
    check(lk.example("harvest"), frame, ["Subsidy", "Harvest", "Buys", "Cost"])


def test_exact_marginals_need_no_exact_total():
    frame = pd.DataFrame({"Subsidy": ["true"], "Buys": ["true"]})
    assert check(lk.example("harvest"), frame, ["Subsidy"])["_status"][0] == "ok"


def test_a_function_that_fails_spoils_only_its_own_rows():
    chance = lk.Categorical("C", YES_NO, lambda x: [x, 1 - x], ["X"])
    net = lk.Network([lk.Gaussian("X", 0, 1), chance])
    answers = check(net, pd.DataFrame({"X": [0.1, 0.2, 7, 0.4, 0.5]}), ["C"])
    assert list(answers["_status"]) == ["ok", "ok", "invalid", "ok", "ok"]


def test_findings_with_no_noise():
    net = lk.Network([binary("D", [0.5]), lk.Gaussian("X", [1, 2], 0, ["D"]), lk.Equation("Y", "X / 10 + 0.2")])
    answers = check(net, pd.DataFrame({"X": [1, 2, 3, None, 1], "Y": [0.3, None, None, 0.4, 0.4]}), ["D"])
    assert list(answers["_status"]) == ["ok", "ok", "impossible", "ok", "impossible"]


@pytest.mark.parametrize("count", [0, 200, 400])
def test_likelihoods_that_span_more_than_a_float(count, alone):
    tests = [binary(f"T{i}", [0.01, 0.99], "A") for i in range(count)]
    net, xs = lk.Network([binary("A", [0.5]), lk.Gaussian("X", [0, 40], 1, ["A"]), *tests]), np.linspace(-30, 70, 41)
    answers = net.predict_proba(pd.DataFrame({"X": xs} | {test.name: "yes" for test in tests}), "A")
    logs = stats.norm([0, 40]).logpdf(xs[:, None]) + count * np.log([0.01, 0.99]) + math.log(0.5)
    assert answers[["A=yes", "A=no"]].to_numpy() == approx(special.softmax(logs, axis=1), rel=1e-9, abs=1e-300)
    assert list(answers["_log_evidence"]) == approx(special.logsumexp(logs, axis=1)) and (count or not alone)


def test_an_mpe_needs_numbers_only_where_they_matter():
    net = lk.Network([binary("D", [0.5]), lk.Gaussian("X", [0, 2], 1, ["D"]), lk.Gaussian("Y", 0, 1, weights={"X": 1})])
    answers = net.predict(pd.DataFrame({"X": ["2", None, None, "0..1"], "Y": [None, None, 1, None]}))
    assert list(answers["_status"]) == ["ok", "ok", "invalid", "invalid"] and "'X'" in answers["_message"][2]
    assert answers["_log_joint"][0] == approx(net.mpe({"X": 2}).log_joint)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_of_numbers_mean_what_their_text_does(library):
    net = lk.Network([lk.Gaussian("X", 0, 1, bins=[-5, 0, 2000])])

    def means(cells):
        return [None if x != x else x for x in np.array(net.predict_proba(library({"X": cells}))["X_mean"], float)]

    assert means([1.5, None, 1.5, -0.25]) == [1.5, 0, 1.5, -0.25] and means([3, None]) == [3, 0]
    assert means([1.5, math.inf, -6.0]) == [1.5, None, None] and means(np.array([0.1], np.float32)) == [0.1]
    assert means(["1.000", "1,000", "2,5", " 1e1", "-6", "", "1e999"]) == [1, None, 2.5, 10, None, 0, None]
