"""The errors and warnings that a caller would want to tell apart."""


class LearnspaceError(Exception):
    """The base of every error that learnspace raises."""


class DataError(LearnspaceError, ValueError):
    """Answers, or a file, cannot be used as they are.

    Attributes:
        rows: The rows at fault that the message names, counted from 0, if it names any.
    """

    def __init__(self, *args: object, rows: tuple[int, ...] = ()) -> None:
        super().__init__(*args)
        self.rows = rows


class ModelError(LearnspaceError, ValueError):
    """A structure, a parameter or a request makes no sense."""


class TooLargeError(LearnspaceError):
    """The work would pass a stated limit. Nothing large was allocated."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached a maximum."""
