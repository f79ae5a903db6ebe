"""Every error that Callsign raises. The core finds these classes by their names."""

import concurrent.futures


class Error(Exception):
    """The base of Callsign's errors."""


class UnknownFunction(Error):
    """No worker has a function of that name."""


class SignatureMismatch(Error):
    """A value or an annotation doesn't fit the function's signature."""


class BuildMismatch(Error):
    """A function's code differs between workers, or between the workers and this program."""


class NotData(Error):
    """Something that is not data, such as a lambda, was to be sent or saved."""


class TaskFailed(Error):
    """The function raised an exception. The message holds its traceback.

    If the driver has a Python exception's class, the error is an instance of that too, with its
    `args`, its cause, and the attributes that are data.
    """

    # The traceback of a Python exception, as the worker would print it.
    remote_traceback = ""


class TaskCrashed(Error):
    """The function's process died."""


class TaskTimeout(Error):
    """The task reached its `timeout` or `run_timeout`, and was stopped."""


class Cancelled(Error, concurrent.futures.CancelledError):
    """The task was cancelled, or its cluster was closed."""


class WorkerLost(Error):
    """The task's worker went away, and no retry was left."""


class ObjectLost(Error):
    """Data that a worker held is gone."""


class Unreachable(Error):
    """No worker answers."""


class Unauthorized(Error):
    """The workers have another key."""


class LimitExceeded(Error):
    """Something is past a stated limit."""


class BadFile(Error):
    """A module, a data file or a key can't be used."""


class StructureMismatch(Error):
    """A value differs from the template given as `like`."""


class BadOption(Error):
    """An option has an invalid value."""


class BadMessage(Error):
    """A peer broke the protocol."""
