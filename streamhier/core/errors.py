"""The errors that streamhier raises on purpose. The command line prints them and exits with status 2."""

from typing import Any


class StreamhierError(Exception):
    """Something that the user can put right; the message says how. Each argument is a line of it."""

    def __str__(self) -> str:
        return "\n".join(self.args)


class InputError(StreamhierError, ValueError):
    """A document or taxonomy that cannot be used. The message starts with `file:line:` where there is one."""


class OptionError(StreamhierError, ValueError):
    """An option, or a combination of options, that cannot work."""


class ModelError(StreamhierError):
    """A model that is missing, damaged, in use, or of a newer format."""


class ClusterError(StreamhierError):
    """A Dask cluster that has failed, or cannot do the work. What it had finished is kept for the next run."""


class RequirementError(StreamhierError):
    """A figure that was required is not met. `result` is what the verb would have returned. The exit status is 3."""

    def __init__(self, message: str, result: Any = None) -> None:
        super().__init__(message)
        self.result = result


class MostlySkipped(InputError):
    """So many rows were skipped that the input was probably misread."""


class NothingToLearn(InputError):
    """The input has no usable documents."""
