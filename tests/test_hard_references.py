"""The references that judge continuous answers are themselves right."""

import numpy as np
import pytest
from hard_models import KINDS, Question, hard_model
from hard_references import Axis, Integral
from pytest import approx
from risk_models import RISK_MODELS, risk_model
from scipy import stats


def solved(axes, *likelihoods):
    integral = Integral(axes, likelihoods)
    integral.refine()
    return integral


def test_a_count_far_in_the_tail_of_a_singular_gamma():
    rate = Axis("Gamma(0.4, 0.5).logpdf(X0)", "log", np.linspace(-100, 10, 30))
    integral = solved({"X0": rate}, "Poisson(X0).logpmf(30)")
    assert integral.log_total() == approx(stats.nbinom(0.4, 2 / 3).logpmf(30), abs=1e-8)
    assert integral.moments("X0") == approx((30.4 / 3, 30.4**0.5 / 3), rel=1e-8)


def test_a_loop_of_normals_with_a_rare_cause():
    edges = np.linspace(-20, 20, 21)
    axes = {
        "Fault0": Axis('Ln(If(Fault0 = "yes", 1e-8, 1 - 1e-8))'),
        "X1": Axis('Normal(If(Fault0 = "yes", 6, 0), 1).logpdf(X1)', "linear", edges),
        "X2": Axis("Normal(X1, 0.2).logpdf(X2)", "linear", edges + 0.3),
        "X3": Axis("Normal(X1, 0.4).logpdf(X3)", "linear", edges + 0.7),
    }
    integral = solved(axes, "Normal(X2 + X3, 0.5).logpdf(13)")
    joint = [1e-8, 1 - 1e-8] * stats.norm([12, 0], 4.45**0.5).pdf(13)
    assert integral.log_total() == approx(np.log(joint.sum()), abs=1e-7)
    assert integral.moments('1.0 * (Fault0 = "yes")')[0] == approx(joint[0] / joint.sum(), abs=1e-7)


@pytest.mark.parametrize("seed", [0, 1, 5, 6, 7])
def test_finer_grids_change_no_answer(seed):
    model, finer = hard_model(seed), hard_model(seed, doubled=True)
    assert (model.kind, model.source) == (KINDS[seed], finer.source)
    assert all(abs(a.right - b.right) < a.error for a, b in zip(model.questions, finer.questions, strict=True))


def test_grades():
    chance, mean = Question("A", "yes", 0.5), Question("X", None, 10, std=5)
    grades = [chance.grade(0.51, error) for error in (0.002, 0.003, 0.006, np.inf, np.nan)]
    assert grades == ["wrong", "good", "vague", "vague", "wrong"]
    assert [mean.grade(10.2, error) for error in (0, 0.09, 0.11)] == ["wrong", "good", "vague"]


@pytest.mark.parametrize("name", RISK_MODELS)
def test_risk_models_are_large_and_their_references_sharp(name):
    net, findings, questions = risk_model(name)
    assert sum(node.continuous for node in net.nodes) >= 20
    assert {*findings, *(question.variable for question in questions)} <= set(net)
    assert all(question.error < 0.006 * question.std for question in questions)
