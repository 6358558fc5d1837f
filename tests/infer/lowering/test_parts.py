"""What is unrelated to a question never turns its exact answer into an estimate."""

import math

import numpy as np
import pandas
import pytest
from networks import binary
from pytest import approx
from scipy import integrate, stats

import likeliest as lk

FAULT = [
    binary("Fault", [0.001]),
    lk.Gaussian("Level", 0, 10),
    lk.Gaussian("Reading", 0, [0.1, 8], ["Fault"], weights={"Level": [1, 0]}),
]
WITH_FAULT, WITHOUT = 0.001 * stats.norm(0, 100.01**0.5).pdf(60), 0.999 * stats.norm(0, 8).pdf(60)
P_FAULT, LOG_READING = WITH_FAULT / (WITH_FAULT + WITHOUT), math.log(WITH_FAULT + WITHOUT)


def near(answer, estimate, truth):
    return abs(estimate - truth) <= 4 * answer.standard_error + 1e-9 and answer.standard_error < 0.05


def waiting(i, *parents):
    """A rate that is gamma(3), and a wait whose density at 1 is then 3/16."""
    rate = lk.Equation(f"Rate{i}", "Gamma(3, 1)", parents)
    return [rate, lk.Equation(f"Wait{i}", f"Exponential(Rate{i})")]


def test_a_barren_target_spoils_no_other():
    net = lk.Network([*FAULT, lk.Equation("Cost", "Lognormal(0, 1)", ["Fault"])])
    marginals = net.marginals({"Reading": 60}, rng=0)
    assert marginals.estimated == ("Cost",) and marginals["Fault"]["yes"] == approx(P_FAULT) == approx(0.952432)


def test_an_unrelated_bound_changes_nothing():
    net, e = lk.Network([*FAULT, lk.Gaussian("Z", 0, 1, bounds=(-5, 5))]), {"Reading": 60}
    for answer in (net.query("Fault", e), net.query(["Fault"], e, method="elimination"), net.marginals(e)["Fault"]):
        assert answer.exact and answer["yes"] == approx(P_FAULT)
    assert net.log_evidence(e).exact and net.log_evidence(e) == approx(LOG_READING)
    assert net.map("Fault", e).log_joint == approx(math.log(WITH_FAULT))
    rows = net.predict_proba(pandas.DataFrame({"Reading": [60.0]}), ["Fault"])
    assert (rows["Fault=yes"][0], rows["_log_evidence"][0]) == approx((P_FAULT, LOG_READING))
    discrete = lk.Network([binary("A", [0.2]), binary("B", [0.9, 0.1], "A"), net["Z"]])
    assert discrete.mpe({"B": "yes"}).log_joint == approx(math.log(0.18))


def test_what_is_observed_separates():
    nodes = [
        *waiting(0),
        lk.Logit("Seen", ["yes", "no"], 0, weights={"Rate0": 1}),
        binary("T", [0.3, 0.6], "Seen"),
        lk.Gaussian("X", 0, 1, weights={"Wait0": 2}),
        lk.Gaussian("Y", [0, 1], 1, ["T"], weights={"X": 1}),
    ]
    net, e = lk.Network(nodes), {"Wait0": 1.0, "Seen": "yes", "Y": 2.5}
    marginals = net.marginals(e, rng=0)
    weights = np.array([0.3, 0.7]) * stats.norm([2, 3], 2**0.5).pdf(2.5)
    assert marginals.estimated == ("Rate0",) and marginals["Wait0"].mean == 1 and marginals["Seen"]["yes"] == 1
    assert marginals["T"]["yes"] == approx(0.3) and marginals["X"].mean == approx(0.3 * 2.25 + 0.7 * 1.75)
    joint = net.query(["T", "Seen"], e)
    assert joint.exact and joint["yes", "yes"] == approx(0.3)
    above = integrate.quad(lambda r: stats.gamma(3).pdf(r) * r * math.exp(-r) / (1 + math.exp(-r)), 0, 60)[0]
    total = net.log_evidence(e, rng=0)
    assert near(total, total, math.log(above * weights.sum()))


def test_a_bound_below_a_finding_still_weighs_it():
    z = lk.Equation("Z", 'Uniform(0, If(D = "yes", 1, 4))', bounds=(0, 1))
    net = lk.Network([binary("D", [0.5]), binary("T", [0.3, 0.6], "D"), z])
    answer, total = net.query("T", {"D": "yes"}), net.log_evidence({"D": "yes"}, rng=0)
    assert answer.exact and answer["yes"] == approx(0.3) and near(total, total, math.log(0.8))


def test_a_part_that_is_cut_off_must_be_possible():
    nodes = [*FAULT, binary("A", [1]), lk.Equation("U", "Uniform(0, 1)", bounds=(0, 0.5)), *waiting(0)]
    net = lk.Network(nodes)
    for clash in ({"A": "no"}, {"U": 0.7}, {"U": (0.6, 0.7)}):
        for ask in (lambda e: net.query("Fault", e), lambda e: net.marginals(e, ["Fault", "Rate0"])):
            with pytest.raises(lk.ImpossibleEvidence) as caught:
                ask({"Reading": 60, "Wait0": 1.0} | clash)
            assert clash.items() <= caught.value.conflict.items()
        assert net.log_evidence({"Wait0": 1.0} | clash) == -math.inf
    with pytest.raises((lk.ImpossibleEvidence, lk.TooFewSamples)):
        net.query("Fault", {"Wait0": -1.0})


def test_bounds_that_leave_nothing_are_named():
    net = lk.Network([lk.Equation("U", "Uniform(0, 1)", bounds=(2, 3)), lk.Equation("V", "U * U")])
    with pytest.raises(lk.QueryError, match="No values of U were found within the bounds"):
        net.query("V")


def test_the_totals_of_parts_add_up_and_their_seed_repeats_them():
    net = lk.Network([*FAULT, *(node for i in range(4) for node in waiting(i))])
    e = {"Reading": 60} | {f"Wait{i}": 1.0 for i in range(4)}
    total = net.log_evidence(e)
    assert not total.exact and abs(total - LOG_READING - 4 * math.log(3 / 16)) < 6 * total.standard_error + 1e-9
    assert net.log_evidence(e, rng=total.seed) == total


def test_each_estimate_gets_the_answer_that_it_would_alone():
    barren = [lk.Equation(f"L{i}", "Lognormal(0, 0.5)", ["Fault"]) for i in range(2)]
    net = lk.Network([*FAULT, *waiting(0), *waiting(1), *barren, lk.Equation("Sum", "L0 + L1")])
    e = {"Reading": 60, "Wait0": 1.0, "Wait1": 3.0}
    marginals = net.marginals(e, rng=1)
    assert marginals.estimated == ("Rate0", "Rate1", "L0", "L1", "Sum")
    for name, truth in zip(marginals.estimated, [2, 1, *np.multiply([1, 1, 2], math.exp(0.125))], strict=True):
        assert marginals[name] == net.query(name, e, rng=1) and near(marginals[name], marginals[name].mean, truth)


@pytest.mark.parametrize("seed", range(12))
def test_a_split_answer_is_that_of_the_whole(seed):
    """Half the Gaussian nodes are disguised, so that they seem to have no exact answer."""
    rng, plain, disguised = np.random.default_rng(seed), [], []
    for i in range(7):
        parents = [node for node in plain if rng.random() < 0.3]
        if rng.random() < 0.4:
            names = [node.name for node in parents if not node.continuous]
            plain.append(binary(f"v{i}", rng.uniform(0.2, 0.8, 2 ** len(names)), *names))
            disguised.append(plain[-1])
            continue
        mean = "+".join(["0", *(f"{own.name}/2" if own.continuous else f'({own.name}="yes")' for own in parents)])
        plain.append(lk.Equation(f"v{i}", f"Normal({mean}, 1)"))
        disguised.append(lk.Equation(f"v{i}", f"Normal({mean}, 1) + Bernoulli(0)") if rng.random() < 0.5 else plain[-1])
    plain, disguised = lk.Network(plain), lk.Network(disguised)
    case = plain.sample(1, rng=seed)
    e = {name: case[name][0] for name in plain if rng.random() < 0.45}
    truth, answers = plain.marginals(e), disguised.marginals(e, rng=0, samples=20_000)
    for name, answer in answers.items():
        if plain[name].continuous:
            assert abs(answer.mean - truth[name].mean) <= 5 * answer.standard_error + 1e-9
        else:
            assert abs(answer["yes"] - truth[name]["yes"]) <= 5 * answer.standard_error["yes"] + 1e-9
    total = disguised.log_evidence(e, rng=0, samples=20_000)
    assert abs(total - plain.log_evidence(e)) <= 5 * total.standard_error + 1e-9
