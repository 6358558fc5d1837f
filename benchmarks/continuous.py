"""Answers with continuous variables, against references. `python -m benchmarks.continuous 0 100` runs 100 seeds."""

import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import likeliest as lk
from benchmarks.harness import best_of, heading, isolated, ours, require, row
from benchmarks.workload import draw_frame, draw_states

sys.path.append(str(Path(__file__).parents[1] / "tests"))

GRADES = ("good", "vague", "refused", "wrong")
SENSED = ("HR", "CO", "SAO2", "TPR", "VENTLUNG")


class Answer(NamedTuple):
    grade: str
    method: str
    covered: bool | None
    seconds: float
    note: str


def _answer(model, question, seed):
    """To call possible findings impossible is wrong, and so is any error that is not likeliest's own."""
    asked, began = question.variable or "ln P(e)", time.process_time()
    try:
        answer, error, result = question.ask(model.net, model.findings, rng=seed, threads=1)
    except Exception as failure:
        refused = isinstance(failure, lk.Error) and not isinstance(failure, lk.ImpossibleEvidence)
        note = f"{asked}: {type(failure).__name__}: {failure}"[:160]
        return Answer("refused" if refused else "wrong", "none", None, time.process_time() - began, note)
    return Answer(
        question.grade(answer, error),
        "exact" if result.exact else result.sampling.method,
        abs(answer - question.right) <= 1.96 * error + question.error,
        time.process_time() - began,
        f"{asked}: {answer:.9g} ± {error:.2g} for {question.right:.9g}",
    )


def _worst(answers):
    return max(answers, key=lambda answer: GRADES.index(answer.grade))


def _covered(answers):
    covered = [answer.covered for answer in answers if answer.covered is not None]
    return 100 * float(np.mean(covered)) if covered else ""


def _times(answers):
    return map(float, np.quantile([answer.seconds for answer in answers], [0.5, 0.95, 1]))


def report(seeds):
    from hard_models import hard_model

    by_kind, by_feature, by_method, faults = defaultdict(list), defaultdict(list), defaultdict(list), []
    for seed in seeds:
        model = hard_model(seed)
        answers = [_answer(model, question, seed) for question in model.questions]
        for group in (by_kind[model.kind], *(by_feature[feature] for feature in model.features)):
            group.append(answers)
        for answer in answers:
            by_method[answer.method].append(answer)
        if (worst := _worst(answers)).grade != "good":
            faults.append((seed, model.kind, worst.grade, worst.method, worst.note))
    by_kind["all"] = [answers for models in by_kind.values() for answers in models]
    columns = ("% of 95% intervals that hold", "median s an answer", "95th percentile", "most")
    for title, groups in (("kind", by_kind), ("feature", dict(sorted(by_feature.items())))):
        heading(f"Hard models by {title}, each as bad as its worst answer", title, "models", *GRADES, *columns)
        for name, models in groups.items():
            grades, answers = Counter(_worst(own).grade for own in models), [a for own in models for a in own]
            row(name, len(models), *(grades[grade] for grade in GRADES), _covered(answers), *_times(answers))
    heading("Their answers by method", "method", "answers", *columns)
    for method, answers in by_method.items():
        row(method, len(answers), _covered(answers), *_times(answers))
    if faults:
        heading("The models that are not good", "seed", "kind", "grade", "method", "worst answer")
    for fault in faults:
        row(*fault)


def continuous(path, options):
    report(range(*options.models))


def risk_answers(name, seed):
    """Return the time for all the questions, and each one's method, gap from its reference, and error bar."""
    from risk_models import risk_model

    net, findings, questions = risk_model(name)
    began, answers = time.process_time(), []
    marginals = net.marginals(findings, [question.variable for question in questions], rng=seed, threads=1)
    for question in questions:
        result = marginals[question.variable]
        state, error = question.state, result.standard_error
        answer, error = (result[state], error[state]) if state else (result.mean, error)
        gap = abs(answer - question.right) / np.hypot(error, question.error)
        answers.append(("exact" if result.exact else result.sampling.method, float(gap), error / question.std))
    return time.process_time() - began, (len(questions), answers)


def risk(path, options):
    columns = (
        "questions",
        "methods",
        "largest gap in standard errors",
        "largest error, % of std",
        "seconds",
    )
    heading("Risk models, against long runs of NumPyro", "model", *columns)
    for name in ("project", "operations", "reliability"):
        run = ours(risk_answers, name, options.seed)
        asked, answers = run.answers
        methods, gaps, errors = zip(*answers, strict=True)
        used = ", ".join(sorted(set(methods)))
        row(name, asked, used, max(gaps), 100 * float(max(errors)), run.seconds)


def last_of_chain(steps):
    """Building the network is not timed."""
    nodes, seen = [], np.sin(np.arange(steps) / 10)
    for t in range(steps):
        nodes.append(lk.Gaussian(f"X{t}", 0, 1, weights={f"X{t - 1}": 1} if t else {}))
        nodes.append(lk.Gaussian(f"Y{t}", 0, 1, weights={f"X{t}": 1}))
    findings = {f"Y{t}": float(y) for t, y in enumerate(seen)}
    # Each pass gets a new network, so that it finds nothing cached.
    nets = [lk.Network(nodes) for _ in range(3)]
    seconds, last = best_of(lambda: nets.pop().query(f"X{steps - 1}", findings, threads=1), passes=3)
    mean = variance = 0.0
    for y in seen:
        variance = (variance + 1) / (variance + 2)
        mean += variance * (y - mean)
    require(last.exact, "the chain was estimated")
    return seconds, float(max(abs(last.mean - mean), abs(last.std - variance**0.5)))


def kalman(path, options, sizes=(10**3, 10**4)):
    heading("A Kalman chain as a plain network", "steps", "ms", "times the first", "difference from a Kalman filter")
    runs = [isolated(last_of_chain, steps, seconds=120) for steps in sizes]
    for steps, run in zip(sizes, runs, strict=True):
        require(run and run.answers < 1e-9, f"a chain of {steps:,} steps")
        row(f"{steps:,}", 1000 * run.seconds, run.seconds / runs[0].seconds, f"{run.answers:.0e}")


def _harvest(count, rng):
    """Return the targets, a network and a frame with Gaussian findings, the same with discrete ones, and a check."""
    import pandas

    net, costs = lk.example("harvest"), rng.normal(4.4, 1.7, count)
    binned = lk.Discrete("Cost", ["low", "middle", "high"], [[0.5, 0.4, 0.1], [0.1, 0.4, 0.5]], ["Subsidy"])
    states = pandas.DataFrame({"Cost": np.array(binned.states)[np.digitize(costs, [3, 5])]})
    first = 1 / (1 + 0.7 / 0.3 * np.exp(((costs[0] - 3) ** 2 - (costs[0] - 5) ** 2) / 4))
    cases = (net, pandas.DataFrame({"Cost": costs})), (lk.Network([net["Subsidy"], binned]), states)
    return ["Subsidy"], *cases, ("Subsidy=true", first)


def _alarm(path, count, rng):
    """As `_harvest`. Sensors read five variables, and a quarter of the other cells are filled."""
    net, seed = lk.load(path), int(rng.integers(2**32))
    frame = draw_frame(net, count, seed).drop(columns=list(SENSED))
    drawn = draw_states(net, count, np.random.default_rng(seed))
    gaussians, tables, numbers, states, first = [], [], {}, {}, frame.iloc[0].dropna().to_dict()
    for name in SENSED:
        labels, sensor = net[name].states, f"{name}_READING"
        levels = np.arange(len(labels))
        gaussians.append(lk.Gaussian(sensor, levels, 0.5, [name]))
        tables.append(lk.Discrete(sensor, labels, 0.7 * np.eye(len(labels)) + 0.3 / len(labels), [name]))
        numbers[sensor] = rng.normal(drawn[name], 0.5)
        states[sensor] = np.array(labels)[np.digitize(numbers[sensor], levels[1:] - 0.5)]
        first[name] = dict(zip(labels, np.exp(-2 * (numbers[sensor][0] - levels) ** 2), strict=True))
    cases = (
        (lk.Network([*net.nodes, *sensors]), frame.assign(**columns))
        for sensors, columns in ((gaussians, numbers), (tables, states))
    )
    return list(net), *cases, ("HR=HIGH", net.query("HR", first)["HIGH"])


def frame_times(path, count, seed):
    rng = np.random.default_rng(seed)
    targets, *cases, (column, right) = _alarm(path, count, rng) if path else _harvest(count, rng)
    runs = [best_of(lambda net=net, rows=rows: net.predict_proba(rows, targets, threads=1)) for net, rows in cases]
    require(all((answers["_status"] == "ok").all() for _, answers in runs), "a row failed")
    require(abs(runs[0][1][column][0] - right) < 1e-9, column)
    return [seconds / count for seconds, _ in runs], None


def gaussian_frames(path, options, count=100_000):
    heading("A frame with Gaussian findings, against discrete ones", "network", "rows", "µs", "discrete µs", "ratio")
    for name, source in (("harvest", None), ("alarm, five sensors", path("alarm"))):
        gaussian, discrete = ours(frame_times, source, count, options.seed).seconds
        row(name, f"{count:,}", 1e6 * gaussian, 1e6 * discrete, gaussian / discrete)


if __name__ == "__main__":
    report(range(*map(int, sys.argv[1:] or [1000])))
