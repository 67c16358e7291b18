"""The checks of parameters that estimators and a card's design share."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

from scorewright_runtime.errors import InputError


class ParameterChecks:
    """Refuses an attribute by its name, and says what it must be."""

    def _require(self, name: str, is_valid: Callable[[Any], bool], expected: str) -> None:
        if not is_valid(value := getattr(self, name)):
            raise InputError(f"{name} must be {expected}, not {value!r}")

    def _require_choice(self, name: str, *choices: object) -> None:
        self._require(name, choices.__contains__, f"one of {', '.join(map(repr, choices))}")

    def _require_number(self, name: str, is_valid: Callable[[Any], bool], limits: str) -> None:
        self._require(name, lambda x: isinstance(x, Real) and is_valid(x), f"a number {limits}")

    def _require_count(self, name: str, low: int, high: int) -> None:
        self._require(
            name,
            lambda value: isinstance(value, Integral) and low <= int(value) <= high,
            f"a whole number from {low} to {high:,}",
        )
