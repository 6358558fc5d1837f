"""Answers with continuous variables, against references. `python -m benchmarks.continuous 0 100` runs 100 seeds."""

import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import likeliest as lk
from benchmarks.harness import heading, row

sys.path.append(str(Path(__file__).parents[1] / "tests"))

GRADES = ("good", "vague", "refused", "wrong")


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


if __name__ == "__main__":
    report(range(*map(int, sys.argv[1:] or [1000])))
