"""From a command's options to an estimator."""

import tomllib
from typing import Any

from scorewright.cli.config import read_config
from scorewright.cli.options import DataOptions, ModelOptions
from scorewright.cli.training import LabelledRows
from scorewright.methods import estimator_class
from scorewright.trainers.additive import AdditiveClassifier
from scorewright.trainers.scorecard import Scorecard
from scorewright.validation import grouped_folds
from scorewright_runtime import InputError
from scorewright_runtime.ir.program import ColumnKind


class Recipe:
    """A method with its settings, checked before any row is read."""

    def __init__(self, chosen: ModelOptions) -> None:
        self._method, self._card = chosen.method, chosen.card
        self.is_additive = issubclass(estimator_class(chosen.method), AdditiveClassifier)
        self._parameters = dict(map(_parse_setting, chosen.settings))
        self.kinds: dict[str, ColumnKind] = {}
        if chosen.config:
            self._parameters["columns"] = controls = read_config(chosen.config)
            self.kinds = {name: control.type for name, control in controls.items() if control.type}
        self._check()

    def estimator(self, rows: LabelledRows, data: DataOptions) -> Any:
        estimator = default_estimator(self._method, rows, data).set_params(**self._parameters)
        return (
            Scorecard(estimator, points=None).set_params(**self._card) if self._card else estimator
        )

    def _check(self) -> None:
        method, card = self._method, self._card
        if not self.is_additive and (card or "columns" in self._parameters):
            option = next(iter(card), "config").replace("_", "-")
            raise InputError(
                f"--{option} needs an additive method, apm or naive-bayes, not {method}"
            )
        if "points" not in card and (alone := card.keys() & {"odds", "pdo", "whole_points"}):
            raise InputError(f"--{min(alone).replace('_', '-')} needs --points")
        known = estimator_class(method)().get_params(deep=False)
        if unknown := self._parameters.keys() - known.keys():
            raise InputError(
                f"{method} has no parameter {min(unknown)!r}; it has {', '.join(known)}"
            )


def default_estimator(method: str, rows: LabelledRows, data: DataOptions) -> Any:
    """A method with its defaults, and with what the options say of the rows."""
    estimator = estimator_class(method)()
    offered = {"positive": rows.label(data.positive), "random_state": data.seed}
    if rows.groups is not None:
        offered["cv"] = grouped_folds(rows.groups, random_state=data.seed)
    known = estimator.get_params()
    return estimator.set_params(**{name: offered[name] for name in offered if name in known})


def _parse_setting(assignment: str) -> tuple[str, Any]:
    """Read NAME=VALUE, where the value is TOML or a bare word.

    >>> [_parse_setting(text)[1] for text in ("a=10", "a=False", "a=none", "a=cv", "a=['x']")]
    [10, False, None, 'cv', ['x']]
    """
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, not {assignment!r}")
    name, words = name.strip().replace("-", "_"), {"none": None, "true": True, "false": False}
    try:
        return name, tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return name, words.get(text.lower(), text)
