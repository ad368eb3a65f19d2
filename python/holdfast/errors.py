"""What a call raises. Each has the message that the `holdfast` command would print."""

from __future__ import annotations

import signal

_BAD_INPUT = 2
_INTERRUPTED = 128 + signal.SIGINT
_STOPPED = 128 + signal.SIGTERM


class Error(RuntimeError):
    """A job, or a call, has failed."""


class InputError(Error, ValueError):
    """The arguments, the model or the data are wrong, so trying again cannot help."""


class OutageError(Error):
    """A bucket, or the server of its credentials, is unavailable for now."""


class Stopped(SystemExit):
    """The job was stopped before its end, and the same call resumes it.

    If it is not caught, the script exits with the job's status, which tells a platform to start it
    again.
    """

    def __init__(self, message: str, exit_status: int = _STOPPED) -> None:
        super().__init__(message)
        self.code = exit_status


def for_status(exit_status: int, message: str) -> BaseException:
    """The exception for a job that has ended with a status other than 0."""
    if exit_status == _INTERRUPTED:
        return KeyboardInterrupt(message)
    if exit_status == _STOPPED:
        return Stopped(message)
    return InputError(message) if exit_status == _BAD_INPUT else Error(message)


def for_death(status: int) -> BaseException:
    """The exception for a supervisor that has ended without a word, as `Relay.wait` tells it."""
    if status in (-signal.SIGINT, -signal.SIGTERM, -signal.SIGHUP):
        return for_status(130 if status == -signal.SIGINT else 143, "stopped before step 1")
    how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    return for_status(status, f"the job's supervisor {how}; the same call resumes the job")
