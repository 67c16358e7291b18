"""Load a scorewright model file and score rows with it."""

from scorewright_runtime.errors import InputError, ModelError, ScorewrightError
from scorewright_runtime.model import Model, load

__all__ = ["InputError", "Model", "ModelError", "ScorewrightError", "load"]
