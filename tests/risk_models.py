"""Three models of the kind that risk analysts build.

risk_cases.json has their findings, and the answers that their twins in benchmarks/risk_twins.py give.
"""

import json
from pathlib import Path

import numpy as np
from hard_models import YES_NO, Question
from scipy import stats

import likeliest as lk


def event(name, p):
    return lk.Discrete(name, YES_NO, [p, 1 - p])


def exceeds(name, parent, limit):
    return lk.Categorical(name, YES_NO, lambda x: [1.0 * (x > limit), 1.0 * (x <= limit)], [parent])


def equations(**texts):
    return [lk.Equation(name, text) for name, text in texts.items()]


def project():
    """A building's schedule in weeks and its cost in millions, which is known to have overrun."""
    return [
        event("PoorGround", 0.2),
        event("Strike", 0.05),
        event("Insolvency", 0.002),
        lk.Discrete("Redesign", YES_NO, [[0.4, 0.6], [0.1, 0.9]], ["PoorGround"]),
        lk.Gaussian("Market", 0, 1),
        lk.Continuous("PriceIndex", lambda market: stats.t(4, 100 + 5 * market, 4), ["Market"]),
        lk.Continuous("Services", lambda pace: stats.gamma(25, scale=0.8 * pace), ["Pace"]),
        lk.Continuous("FitOut", lambda pace: stats.gamma(12, scale=1.5 * pace), ["Pace"]),
        lk.Continuous("Handover", stats.weibull_min(2, scale=5)),
        lk.Continuous("Stoppage", stats.expon(scale=8)),
        *equations(
            Pace="Lognormal(0, 0.12)",
            Design="8 + 12 * Beta(2, 4)",
            Permits="Lognormal(2.4, 0.35)",
            Groundwork='Lognormal(Ln(Pace * If(PoorGround = "yes", 16, 10)), 0.2)',
            Frame="Lognormal(Ln(24 * Pace), 0.15)",
            Start='Max(Design * If(Redesign = "yes", 1.5, 1), Permits)',
            Finish='Start + Groundwork + Frame + Max(Services, FitOut) + Handover + If(Strike = "yes", Stoppage, 0)',
            Wage="Lognormal(-2.3 + 0.05 * Market, 0.06)",
            Labour="Wage * (Groundwork + Frame + Services + FitOut)",
            Materials="Lognormal(2.2 + 0.08 * Market, 0.1)",
            Plant="Uniform(1.5, 2.5)",
            Rework="Lognormal(0, 0.5)",
            Retender="Lognormal(1.5, 0.4)",
            Overheads="0.04 * Finish + 0.1 * Max(Finish - 85, 0)",
            Risks='If(Redesign = "yes", Rework, 0) + If(Insolvency = "yes", Retender, 0)',
            Total="Labour + Materials + Plant + Overheads + Risks",
        ),
        exceeds("Late", "Finish", 100),
    ]


def operations():
    """A bank's losses next year, in millions, given last year's counts and some of its losses."""
    nodes = [
        event("WeakControls", 0.1),
        lk.Discrete("Audit", ["fail", "pass"], [[0.7, 0.3], [0.05, 0.95]], ["WeakControls"]),
        lk.Gaussian("Stress", 0, 1),
        lk.Logit("Catastrophe", YES_NO, [-11, -14], ["WeakControls"], weights={"Stress": 0.8}),
        lk.Continuous("Ruin", stats.pareto(3.5, scale=20_000)),
        *equations(Volume="Lognormal(0, 0.2)", Inflation="Lognormal(0.1 * Stress, 0.1)"),
    ]
    lines = {
        "Fraud": (12, 0.4, -2, 1.0),
        "Systems": (4, 0.1, -1, 1.2),
        "Errors": (30, 0.2, -3, 0.8),
        "Legal": (1, 0.5, 0.5, 1.4),
    }
    for line, (usual, slope, mu, sigma) in lines.items():

        def rate(weak, stress, volume, usual=usual, slope=slope):
            return stats.gamma(8, scale=usual / 8 * volume * np.exp(slope * stress) * (2 if weak == "yes" else 1))

        severity = f"Lognormal({line}Size + Ln(Inflation), {sigma})"
        nodes += [
            lk.Continuous(f"{line}Rate", rate, ["WeakControls", "Stress", "Volume"]),
            lk.Gaussian(f"{line}Size", mu, 0.5),
            *(lk.Equation(f"{line}{year}", f"Poisson({line}Rate)") for year in ("Last", "Next")),
            *(lk.Equation(f"{line}{which}", severity) for which in ("Case1", "Case2", "Severity")),
            lk.Equation(f"{line}Loss", f"{line}Next * {line}Severity"),
        ]
    total = " + ".join(f"{line}Loss" for line in lines) + ' + If(Catastrophe = "yes", Ruin, 0)'
    return [*nodes, lk.Equation("Total", total), exceeds("Breach", "Total", 150)]


def reliability():
    """The wear of 14 pumps, pooled, with gauges that may stick, and lifetimes of which most are still running."""
    nodes = [
        event("BadBatch", 0.01),
        lk.Gaussian("Fleet", 0, 10),
        lk.Gaussian("LoadEffect", 0, 1),
        lk.Continuous("Spread", stats.halfnorm(scale=0.5)),
        lk.Continuous("Noise", stats.lognorm(0.7, scale=0.2)),
        lk.Continuous("Shape", stats.gamma(8, scale=0.25)),
    ]
    for pump in [*range(14), "New"]:
        load, shift = (1, 0) if pump == "New" else (pump % 5 / 2 - 1, 1.2 * (pump >= 11))

        def wear(bad, fleet, effect, spread, load=load, shift=shift):
            return stats.t(5, fleet + effect * load + shift * (bad == "yes"), spread)

        def life(shape, wear):
            return stats.weibull_min(shape, scale=20 * np.exp(-np.clip(wear, -50, 50)))

        nodes += [
            lk.Continuous(f"Wear{pump}", wear, ["BadBatch", "Fleet", "LoadEffect", "Spread"]),
            lk.Continuous(f"Life{pump}", life, ["Shape", f"Wear{pump}"]),
            event(f"Stuck{pump}", 0.02),
            lk.Equation(f"Gauge{pump}", f'If(Stuck{pump} = "yes", Normal(0, 5), Normal(Wear{pump}, Noise))'),
            lk.Continuous(f"Oil{pump}", lambda wear, noise: stats.t(4, wear, 1.5 * noise), [f"Wear{pump}", "Noise"]),
        ]
    return [*nodes, exceeds("OutlastsWarranty", "LifeNew", 2)]


RISK_MODELS = {build.__name__: build for build in (project, operations, reliability)}


def risk_model(name):
    """Return the network, the findings and the questions, whose `error` is one standard error of the reference."""
    case = json.loads(Path(__file__).with_name("risk_cases.json").read_text())[name]
    findings = {name: tuple(seen) if isinstance(seen, list) else seen for name, seen in case["findings"].items()}
    return lk.Network(RISK_MODELS[name]()), findings, [Question(**answer) for answer in case["answers"]]
