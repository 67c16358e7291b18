"""The errors that a user can cause. Each message is one line that names the cause."""


class ScorewrightError(ValueError):
    """Base of every error that is the caller's to put right."""


class InputError(ScorewrightError):
    """Rows, a file or a setting cannot be used as given."""


class ModelError(ScorewrightError):
    """A program or a model file breaks a rule of the format."""
