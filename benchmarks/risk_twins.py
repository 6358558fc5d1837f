"""The models of tests/risk_models.py in NumPyro. Running this file rewrites the answers in tests/risk_cases.json.

Discrete variables are summed out along an array's axis. Each twin records, for each draw and each question, the
mean and the mean square given that draw. Nothing here uses likeliest.
"""

import json
import sys
from itertools import product
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import log_ndtr, logsumexp
from numpyro import deterministic, distributions as dist, factor, sample
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from numpyro.infer import MCMC, NUTS, Predictive, init_to_median

CASES = Path(__file__).parents[1] / "tests/risk_cases.json"
CHAINS, WARMUP, DRAWS = 4, 2000, 40_000
YES_NO = np.array([1, 0])


def summed(logs):
    """Weigh the draw by the sum over the discrete states, and return their posterior."""
    factor("states", logsumexp(logs))
    return jax.nn.softmax(logs)


def record(name, mean, square=None, weights=1.0):
    square = mean if "=" in name else mean**2 if square is None else square
    deterministic(f"ask {name}", jnp.array([jnp.sum(weights * mean), jnp.sum(weights * square)]))


def chance(happens, p):
    return jnp.log(jnp.where(happens, p, 1 - p))


def project(seen, predicting):
    poor, strike, insolvency, redesign = np.array(list(product(YES_NO, repeat=4))).T
    market, pace = sample("market", dist.Normal()), sample("pace", dist.LogNormal(0, 0.12))
    sample("index", dist.StudentT(4, 100 + 5 * market, 4), obs=seen["PriceIndex"])
    design = (8 + 12 * sample("design", dist.Beta(2, 4))) * (1 + 0.5 * redesign)
    start = jnp.maximum(design, sample("permits", dist.LogNormal(2.4, 0.35)))
    groundwork = pace * (10 + 6 * poor) * sample("groundwork", dist.LogNormal(0, 0.2))
    frame = seen["Frame"]
    sample("frame", dist.LogNormal(jnp.log(24 * pace), 0.15), obs=frame)
    services = 0.8 * pace * sample("services", dist.Gamma(25))
    fit_out = 1.5 * pace * sample("fit_out", dist.Gamma(12))
    finish = start + groundwork + frame + jnp.maximum(services, fit_out) + sample("handover", dist.Weibull(5, 2))
    finish += strike * sample("stoppage", dist.Exponential(1 / 8))
    labour = sample("wage", dist.LogNormal(-2.3 + 0.05 * market, 0.06)) * (groundwork + frame + services + fit_out)
    rest = labour + sample("plant", dist.Uniform(1.5, 2.5)) + 0.04 * finish + 0.1 * jnp.maximum(finish - 85, 0)
    rest += redesign * sample("rework", dist.LogNormal(0, 0.5))
    rest += insolvency * sample("retender", dist.LogNormal(1.5, 0.4))
    # The materials are integrated out, so that the overrun is a smooth likelihood.
    mu, short = 2.2 + 0.08 * market, seen["Total"][0] - rest
    z = (mu - jnp.log(jnp.maximum(short, 1e-3))) / 0.1
    first, second = (jnp.exp(k * mu + (0.1 * k) ** 2 / 2 + log_ndtr(z + 0.1 * k) - log_ndtr(z)) for k in (1, 2))
    prior = chance(poor, 0.2) + chance(strike, 0.05) + chance(insolvency, 0.002) + chance(redesign, 0.1 + 0.3 * poor)
    weights = summed(prior + log_ndtr(z))
    for name, own in {"PoorGround=yes": poor, "Insolvency=yes": insolvency, "Late=yes": finish > 100}.items():
        record(name, own, weights=weights)
    record("Market", market)
    record("Finish", finish, weights=weights)
    record("Total", rest + first, rest**2 + 2 * rest * first + second, weights)


def operations(seen, predicting):
    lines = ("Fraud", "Systems", "Errors", "Legal")
    usual, slope, mu, sigma = np.array([[12, 4, 30, 1], [0.4, 0.1, 0.2, 0.5], [-2, -1, -3, 0.5], [1, 1.2, 0.8, 1.4]])
    stress, volume = sample("stress", dist.Normal()), sample("volume", dist.LogNormal(0, 0.2))
    inflation = sample("inflation", dist.Normal(0.1 * stress, 0.1))
    size = sample("size", dist.Normal(mu, 0.5)) + inflation
    rate = sample("rate", dist.LogNormal(np.log(usual), 1).mask(False))
    law = dist.Gamma(8, 8 / (usual * volume * jnp.exp(slope * stress) * (1 + YES_NO[:, None])))
    audit = chance(seen["Audit"] == "fail", np.array([0.7, 0.05]))
    weak = summed(chance(YES_NO, 0.1) + audit + law.log_prob(rate).sum(axis=1))
    for i, line in enumerate(lines):
        loss = dist.LogNormal(size[i], sigma[i])
        for name, law in {f"{line}Last": dist.Poisson(rate[i]), f"{line}Case1": loss, f"{line}Case2": loss}.items():
            if name in seen:
                sample(name, law, obs=seen[name])
    catastrophe, ruin = weak @ jax.nn.sigmoid(np.array([-11, -14]) + 0.8 * stress), dist.Pareto(20_000, 3.5)
    means, squares = rate * jnp.exp(size + sigma**2 / 2), (rate + rate**2) * jnp.exp(2 * size + 2 * sigma**2)
    square = (squares - means**2).sum() + means.sum() ** 2
    square += catastrophe * (2 * means.sum() * ruin.mean + ruin.variance + ruin.mean**2)
    record("WeakControls=yes", weak[0])
    record("Stress", stress)
    record("LegalRate", rate[3])
    record("FraudLoss", means[0], squares[0])
    record("Total", means.sum() + catastrophe * ruin.mean, square)
    if predicting:
        total = sample("next", dist.Poisson(rate)) @ sample("severity", dist.LogNormal(size, sigma))
        record("Breach=yes", catastrophe + (1 - catastrophe) * (total > 150))


def reliability(seen, predicting):
    pumps = np.arange(14)
    gauge, oil = (np.array([seen[f"{name}{pump}"] for pump in pumps]) for name in ("Gauge", "Oil"))
    running = np.array([isinstance(seen[f"Life{pump}"], list) for pump in pumps])
    age = np.array([np.ravel(seen[f"Life{pump}"])[0] for pump in pumps], float)
    fleet, effect = sample("fleet", dist.Normal(0, 10)), sample("effect", dist.Normal())
    spread, shape = sample("spread", dist.HalfNormal(0.5)), sample("shape", dist.Gamma(8, 4))
    noise = sample("noise", dist.LogNormal(np.log(0.2), 0.7))

    def given(pump, wear):
        """Return the log density of a pump, for a bad batch and a good one, and the chance that its gauge stuck."""
        law = dist.StudentT(5, fleet + effect * (pump % 5 / 2 - 1) + 1.2 * np.outer(YES_NO, pump >= 11), spread)
        stuck = np.log(0.02) + dist.Normal(0, 5).log_prob(gauge[pump])
        either = jnp.logaddexp(stuck, np.log(0.98) + dist.Normal(wear, noise).log_prob(gauge[pump]))
        life = dist.Weibull(20 * jnp.exp(-wear), shape)
        lived = jnp.where(running[pump], -((age[pump] / life.scale) ** shape), life.log_prob(age[pump]))
        oiled = dist.StudentT(4, wear, 1.5 * noise).log_prob(oil[pump])
        return law.log_prob(wear) + either + lived + oiled, jnp.exp(stuck - either)

    # Pump 8's two readings disagree. A chain would seldom cross between them, so its wear is summed on a grid.
    others = pumps[pumps != 8]
    wear = sample("wear", dist.Normal(oil[others], 1).mask(False))
    logs, stuck = given(np.array(8), np.linspace(-1.5, 3.5, 126))
    bad = summed(chance(YES_NO, 0.01) + given(others, wear)[0].sum(axis=1) + logsumexp(logs, axis=1))
    record("BadBatch=yes", bad[0])
    record("Stuck8=yes", stuck, weights=jax.nn.softmax(logs[0]))
    for name, own in {"Fleet": fleet, "Spread": spread, "Shape": shape, "Wear3": wear[3]}.items():
        record(name, own)
    if predicting:
        new = sample("new", dist.StudentT(5, fleet + effect, spread))
        record("OutlastsWarranty=yes", jnp.exp(-((2 / 20 * jnp.exp(new)) ** shape)))


def solve(twin, findings):
    kernel = NUTS(twin, target_accept_prob=0.9, dense_mass=True, init_strategy=init_to_median)
    run = MCMC(
        kernel, num_warmup=WARMUP, num_samples=DRAWS, num_chains=CHAINS, chain_method="sequential", progress_bar=False
    )
    run.run(jax.random.key(0), findings, False, extra_fields=["diverging"])
    draws = {name: own for name, own in run.get_samples().items() if not name.startswith("ask")}
    answers, r_hats = [], []
    for site, own in Predictive(twin, draws)(jax.random.key(1), findings, True).items():
        if site.startswith("ask"):
            means, squares = np.asarray(own).T.reshape(2, CHAINS, DRAWS)
            variable, _, state = site.removeprefix("ask ").partition("=")
            numbers = {
                "right": means.mean(),
                "std": np.sqrt(squares.mean() - means.mean() ** 2),
                "error": means.std() / np.sqrt(effective_sample_size(means)),
            }
            answers.append({"variable": variable, "state": state or None})
            answers[-1] |= {name: float(f"{number:.6g}") for name, number in numbers.items()}
            r_hats.append(split_gelman_rubin(means))
    method = (
        f"NUTS in NumPyro {numpyro.__version__}, {CHAINS} chains of {DRAWS} draws after {WARMUP} of warm-up, with "
        f"{run.get_extra_fields()['diverging'].sum()} divergences and R-hat up to {max(r_hats):.4f}. "
        "An error is the std of the draws over the root of their effective number."
    )
    return {"findings": findings, "method": method, "answers": answers}


if __name__ == "__main__":
    numpyro.enable_x64()
    cases = json.loads(CASES.read_text())
    for twin in (project, operations, reliability):
        if twin.__name__ in (sys.argv[1:] or cases):
            cases[twin.__name__] = solve(twin, cases[twin.__name__]["findings"])
            CASES.write_text(json.dumps(cases, indent=1) + "\n")
