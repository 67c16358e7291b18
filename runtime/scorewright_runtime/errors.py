"""The errors that a user can cause. Each message is one line that names the cause."""


class ScorewrightError(ValueError):
    """Base of every error that is the caller's to put right."""


class InputError(ScorewrightError):
    """Rows, a file or a setting cannot be used as given."""


class ModelError(ScorewrightError):
    """A program or a model file breaks a rule of the format."""


class CellError(InputError):
    """One cell cannot be used. `row` counts from 0 in the table that was given."""

    def __init__(self, column: str, row: int, complaint: str) -> None:
        super().__init__(column, int(row), complaint)
        self.column, self.row, self.complaint = column, int(row), complaint

    def __str__(self) -> str:
        return f"column {self.column!r}, row {self.row}: {self.complaint}"
