"""A discrete sampler that cannot reach a mode refuses, or has error bars that allow for it."""

import math
from contextlib import suppress

import numpy as np
import pytest
from multimodal_models import KINDS, case_of_three_modes, multimodal, worst_error
from networks import binary, random_evidence, random_network
from pytest import approx

import likeliest as lk
from likeliest.infer.methods import discrete_sampling as discrete
from likeliest.infer.methods.sampling import probes, proposals
from likeliest.kernel.compiled import Sampler


@pytest.fixture
def too_wide(monkeypatch):
    """No exact sum may check the draws."""
    monkeypatch.setattr(discrete, "CHECKING_CELLS", -1)


def test_a_mode_that_both_kinds_of_message_miss(too_wide):
    net, evidence = case_of_three_modes()
    with pytest.raises(lk.TooFewSamples):
        net.query("G", evidence, method="importance_sampling", rng=0, samples=5000, max_memory="2MB")


def test_no_generated_model_gets_a_wrong_answer(too_wide, monkeypatch):
    def errors(seeds):
        for seed in seeds:
            net, evidence = multimodal(np.random.default_rng(seed), KINDS[seed % len(KINDS)], 14)
            with suppress(lk.TooFewSamples):
                yield worst_error(net, evidence, method="importance_sampling", rng=seed, samples=5000, max_memory=3e4)[
                    0
                ]

    guarded = list(errors([0, 2, 3, 4]))
    assert len(guarded) >= 2 and max(guarded) < 4
    monkeypatch.setattr(discrete, "probe", lambda *_: None)
    assert any(error > 4 for error in errors([0, 2]))


@pytest.mark.parametrize("checking_cells", [discrete.CHECKING_CELLS, -1])
def test_a_cause_too_rare_to_be_drawn_and_too_small_to_show_in_the_total(checking_cells, monkeypatch):
    monkeypatch.setattr(discrete, "CHECKING_CELLS", checking_cells)
    nodes = [binary("cause", [1e-8]), binary("sign", [1, 1e-6], "cause"), binary("other", [0.05])]
    net = lk.Network([*nodes, binary("seen", [1, 0.001], "other")])
    for seed in range(5):
        guess = net.query("cause", {"sign": "yes", "seen": "yes"}, method="likelihood_weighting", rng=seed)
        assert guess["yes"] == 0 and 0.01 / 1.01 < 4 * guess.standard_error["yes"] < 0.04


def test_weighting_is_refused_where_its_pilot_collapses(too_wide, monkeypatch):
    monkeypatch.setattr(probes, "FEWEST_EFFECTIVE", math.inf)
    with pytest.raises(lk.TooFewSamples, match="pilot run"):
        lk.example("sprinkler").query("Rain", {"WetGrass": "true"}, method="likelihood_weighting", rng=0)


@pytest.mark.parametrize("seed", range(20))
def test_an_assignment_gets_the_weight_that_the_kernel_gives_its_draw(seed, monkeypatch):
    rng, programs = np.random.default_rng(seed), []
    net = random_network(rng, 9, style=["plain", "zeros"][seed % 2])
    evidence, build = random_evidence(rng, net, 0.4), proposals._program
    monkeypatch.setattr(proposals, "_program", lambda *given: programs.append(build(*given)) or programs[-1])
    for method in ("likelihood_weighting", "importance_sampling"):
        with suppress(lk.TooFewSamples, lk.ImpossibleEvidence):
            net.marginals(evidence, method=method, samples=100, max_memory=800)
    assert programs or net.log_evidence(evidence) == -math.inf
    for program in programs:
        states, logs = np.zeros((len(net), 64), np.int32), np.empty(64)
        Sampler(program.proposal, seed).draw(0, states, logs)
        kept = logs > -math.inf
        assert program.log_weights(states[:, kept]) == approx(logs[kept] + program.log_weight)
