"""No entry of a noisy table is lost for being too small for a float."""

import math

import pandas
import pytest
from networks import YES_NO, binary
from pytest import approx

import likeliest as lk


def noisy(n, off, leak_off=1.0):
    causes = {f"c{i}": {"yes": [1 - off, off]} for i in range(n)}
    effect = lk.NoisyMax("e", YES_NO, causes, [1 - leak_off, leak_off])
    sensor = binary("s", [0.9, 0.2], "t")
    return lk.Network([*(binary(name, [0.5]) for name in causes), effect, binary("t", [0.5, 0.3], "e"), sensor])


@pytest.mark.parametrize(
    ("n", "off", "leak_off"), [(10, 1e-40, 1), (11, 1e-40, 1), (8, 1e-40, 1), (1, 1e-200, 1e-200), (13, 1e-200, 1e-200)]
)
def test_every_question_keeps_the_entry(n, off, leak_off):
    net, e = noisy(n, off, leak_off), {f"c{i}": "yes" for i in range(n)} | {"e": "no"}
    truth = n * math.log(0.5 * off) + math.log(leak_off)
    assert net.log_evidence(e) == approx(truth, abs=1e-9) and net.query("t", e)["yes"] == approx(0.3)
    assert net.mpe(e).log_joint == approx(truth + math.log(0.7 * 0.8), abs=1e-9)
    assert list(net.predict_proba(pandas.DataFrame([e] * 2), ["t"])["_log_evidence"]) == approx([truth] * 2, abs=1e-9)
    assert net.log_evidence(e, method="importance_sampling", rng=0) == approx(truth, abs=1e-9)
    slopes = net.sensitivity("s", "yes", e).derivatives
    assert slopes("t")[1, 0] == approx(0.7) and not slopes("c0").any()


def test_a_full_table_that_would_lose_one_is_refused(tmp_path):
    net = noisy(10, 1e-40)
    with pytest.raises(lk.ModelError, match="too small for a float"):
        net.save(tmp_path / "n.bif")
    net.save(tmp_path / "n.xdsl")
    assert lk.load(tmp_path / "n.xdsl")["e"].effects[0][0, 1] == 1e-40
    assert noisy(7, 1e-40)["e"].table.min(initial=1, where=noisy(7, 1e-40)["e"].table > 0) == approx(
        1e-280, rel=1e-12, abs=0
    )
