"""The ways in which a command ends early."""

# `sweep` tells the outcomes of a `fit` that exits with 0 by these words.
ALREADY_FINISHED = "This run has already finished."
UNFINISHED = "Unfinished: max_time ran out"


class UserError(ValueError):
    """A fault in the command or its files, told in one message with no traceback."""


class Stopped(Exception):
    """Training was saved and stopped before its end."""

    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code
