"""Names that do not clash."""

from collections.abc import Iterable


class Namespace:
    """Hands out free names. Case is ignored, as SQL engines ignore it.

    >>> Namespace(["Score"]).claim("score")
    'score_'
    """

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.casefold() for name in taken}

    def claim(self, name: str) -> str:
        while name.casefold() in self._taken:
            name += "_"
        self._taken.add(name.casefold())
        return name
