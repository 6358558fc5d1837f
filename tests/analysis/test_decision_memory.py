"""`max_memory` holds in the questions about decisions."""

import subprocess
import sys

import pytest
from networks import YES_NO, binary
from pytest import approx

import likeliest as lk

PROGRAM = """
import re, likeliest as lk
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
yes_no, names = ["yes", "no"], [f"S{i}" for i in range(19)]
sensors = [lk.Discrete(name, yes_no, [[0.6, 0.4], [0.4, 0.6]], ["H"]) for name in names]
guess = [lk.Decision("D", yes_no, names), lk.Utility("U", [1, 0, 0, 1], ["D", "H"])]
net = lk.Network([lk.Discrete("H", yes_no, [0.5, 0.5]), *sensors, *guess])
lk.example("orchard").decide()
before = peak()
best = net.decide(max_memory="100MB")
print(best.expected_utility, len(best.policy["D"]), best.policy["D"][("no",) * 10 + ("yes",) * 9], peak() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak from /proc.")
def test_half_a_million_rules_within_the_limit():
    value, rules, choice, rise = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True).split()
    assert (float(value), int(rules), choice) == (approx(0.813908, abs=1e-6), 2**19, "no") and int(rise) < 100e6


def test_every_question_refuses_what_does_not_fit():
    names = [f"S{i}" for i in range(19)]
    guess = [lk.Decision("D", YES_NO, names), lk.Utility("U", [1, 0, 0, 1], ["D", "H"])]
    net = lk.Network([binary("H", [0.5]), *(binary(name, [0.6, 0.4], "H") for name in names), *guess])
    for call in (net.decide, net.next_tests, net.sensitivity, net.marginals):
        with pytest.raises(lk.TooLarge, match="'D' depends on 19 variables") as refusal:
            call(max_memory="20MB")
        assert refusal.value.needed > refusal.value.limit == 20e6
