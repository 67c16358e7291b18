"""From a method's name and a command's options to an estimator that is ready to fit."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from sklearn.base import clone

from scorewright.trainers import ESTIMATOR_NAMES
from scorewright.trainers.additive import AdditiveClassifier
from scorewright.trainers.base import Estimator
from scorewright.trainers.binning.controls import Control, as_control
from scorewright.trainers.regression import AdditiveRegressor
from scorewright.trainers.scorecard import Scorecard
from scorewright_runtime import InputError
from scorewright_runtime.ir.program import ColumnKind, Label


def estimator_class(method: str) -> type[Estimator]:
    """Import and return the estimator class of a method."""
    if method not in ESTIMATOR_NAMES:
        raise InputError(f"there is no method {method!r}; there are {', '.join(ESTIMATOR_NAMES)}")
    return resolve_name(ESTIMATOR_NAMES[method])


class Recipe:
    """An estimator with its settings, checked before any row is read.

    `method` is a name, or an estimator, which is copied. `settings` are its parameters, `config`
    is a TOML file of settings for columns, and `card` holds parameters of `Scorecard`. A `loss`,
    with any `power`, chooses regression. With neither that nor a method, the method is "apm".
    """

    def __init__(
        self,
        method: Any,
        settings: Mapping[str, Any] | None = None,
        config: Path | None = None,
        card: Mapping[str, Any] | None = None,
        loss: str | None = None,
        power: float | None = None,
    ) -> None:
        self.config, self._card, settings = config, dict(card or {}), dict(settings or {})
        if power is not None and loss != "tweedie":
            raise InputError("--power needs --loss tweedie")
        if loss is not None:
            if method is not None:
                raise InputError("--loss has its own method, so give either that or --method")
            method = AdditiveRegressor(loss)
            settings |= {} if power is None else {"power": power}
        method = "apm" if method is None else method
        if isinstance(method, AdditiveRegressor) and self._card:
            raise InputError(f"{_flag(next(iter(self._card)))} is for classes, not for an amount")
        if isinstance(method, Scorecard):
            self._card = method.get_params(deep=False) | self._card
            method = self._card.pop("estimator") or "apm"
        scale = self._card.keys() & {"odds", "pdo", "whole_points", "cutoff_points"}
        if scale and "points" not in self._card:
            raise InputError(f"{_flag(min(scale))} needs --points")
        if not isinstance(method, str | Estimator):
            raise InputError(f"expected a scorewright estimator, not {type(method).__name__}")
        self._base: Any = estimator_class(method)() if isinstance(method, str) else clone(method)
        self.method: str = self._base.method
        self.is_additive = isinstance(self._base, AdditiveClassifier | AdditiveRegressor)
        known = self._base.get_params(deep=False)
        if "cutoff" in self._card.keys() & known.keys():
            settings["cutoff"] = self._card.pop("cutoff")
        if config:
            settings["columns"] = _read_config(config)
        if not self.is_additive and (self._card or "columns" in settings):
            option = _flag(next(iter(self._card), "config"))
            raise InputError(
                f"{option} needs an additive method, apm or naive-bayes, not {self.method}"
            )
        if unknown := settings.keys() - known.keys():
            raise InputError(
                f"{self.method} has no parameter {min(unknown)!r}; it has {', '.join(known)}"
            )
        defaults = type(self._base)().get_params(deep=False)
        self._open = {n for n in known if repr(known[n]) == repr(defaults[n])} - settings.keys()
        self._base.set_params(**settings)

    @property
    def kinds(self) -> dict[str, ColumnKind]:
        """The kinds that the settings for columns declare, which the file reader must obey."""
        columns = getattr(self._base, "columns", None)
        given = columns.items() if isinstance(columns, Mapping) else ()
        return {name: kind for name, own in given if (kind := as_control(name, own).type)}

    @property
    def base_rate(self) -> float | None:
        return self._card.get("base_rate")

    def estimator(self, positive: Label | None, **offered: Any) -> Any:
        """A new estimator, with each `offered` parameter that it has and that nobody has set."""
        estimator, card = clone(self._base), self._card
        estimator.set_params(**{name: offered[name] for name in offered.keys() & self._open})
        if positive is not None and "positive" in estimator.get_params(deep=False):
            estimator.set_params(positive=positive)
            card = card and card | {"positive": None}
        return Scorecard(estimator, points=None).set_params(**card) if card else estimator


def _flag(parameter: str) -> str:
    return f"--{parameter.replace('_', '-')}"


def _read_config(path: Path) -> dict[str, Control]:
    try:
        contents = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        columns = contents.pop("columns", {})
        if contents or not isinstance(columns, dict):
            raise InputError("settings belong under [columns.NAME]")
        return {name: as_control(name, settings) for name, settings in columns.items()}
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
