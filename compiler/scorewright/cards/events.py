"""Tells which of two classes is the bad one, or the event, where their labels leave no doubt."""

import re
from collections.abc import Sequence

from scorewright.ir.analysis import logistic_target
from scorewright.ir.model import Model
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.program import Label

_BAD = re.compile(r"bad|default(ed|er)?|charged? ?off|written off|delinquent|fraud(ulent)?")
_GOOD = re.compile(r"good|(fully |re)?paid|performing")
# In a target's name, these make 1 or true the good class, or may do.
_FAVOURABLE = re.compile(
    r"good|paid|repa|approv|accept|grant|worth|perform|surviv|success|solven|safe|health"
    r"|\b(no|not|non|ok|pass|passed)\b|non?default"
)
_TRUTHS = (("0", "1"), ("-1", "1"), ("false", "true"))
_ANSWERS = (("no", "yes"), ("n", "y"))


def evident_event(target: str, labels: Sequence[Label], *, is_bad: bool) -> Label | None:
    """The bad class if `is_bad`, or else the class that says yes. None where that is a guess.

    >>> [evident_event(name, [0, 1], is_bad=True) for name in ("default", "isGood")]
    [1, None]
    >>> evident_event("status", ["Charged Off", "Fully Paid"], is_bad=True)
    'Charged Off'
    """
    by_text = {str(label).strip().lower().removesuffix(".0"): label for label in labels}
    texts, name = tuple(sorted(by_text)), " ".join(re.findall("[a-z]+", target.lower()))
    if not is_bad:
        return by_text[texts[1]] if texts in _TRUTHS + _ANSWERS else None
    if texts in _TRUTHS:
        return None if _FAVOURABLE.search(name) else by_text[texts[1]]
    if len(texts) < 2:
        return None
    bad = [label for text, label in by_text.items() if _BAD.fullmatch(text)]
    not_good = [label for text, label in by_text.items() if not _GOOD.fullmatch(text)]
    return next((found[0] for found in (bad, not_good) if len(found) == 1), None)


def question(target: str, labels: Sequence[Label], *, is_bad: bool) -> str:
    """What to ask where the labels leave a doubt."""
    return (
        f"which class of {target!r} is the {'bad one' if is_bad else 'event'}, {labels[0]!r} or "
        f"{labels[1]!r}? Name it with --positive, or in Python with positive="
    )


def require_intended_event(model: Model, job: str) -> None:
    """Refuse a model whose positive class is the good one only because that sorts second."""
    target, link = logistic_target(model.program, job)
    bad = evident_event(target.name, target.classes, is_bad=True)
    is_stated = model.description.settings.get("positive") is not None
    if not is_stated and bad not in (None, event := target.classes[link.positive]):
        raise InputError(
            f"{job} would be in probabilities of {event!r}, the model's positive class; "
            f"make the model with {bad!r} as positive"
        )
