"""What a user's mistake raises, and what a doubtful result warns with."""


class CorrdisError(ValueError):
    """A mistake that the user can mend. The message is one line: the cause, then the remedy."""


class SharedError(CorrdisError):
    """A mistake that every rank of a distributed run raises at once, so that one may report it."""


class DivergedError(SharedError):
    """Training has diverged, so the model gets no verdict."""


class TooCostlyError(CorrdisError):
    """A score would take minutes on these rows, and the evaluation was told to spare them."""


class CorrdisWarning(UserWarning):
    """A result that was computed but should not be trusted as it stands."""
