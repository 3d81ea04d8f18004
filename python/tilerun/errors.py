"""One exception for each tr_status. Their text is the C library's message."""


class Error(RuntimeError):
    """The base of all of tilerun's errors."""


class ArgumentError(Error, ValueError):
    """A bad view, task, option or parameter."""


class ScopeError(Error):
    """A tensor was used after its scope had ended."""


class StateError(Error):
    """The call is not allowed now: after a close or a fork, or while recording."""


class OutOfMemoryError(Error):
    """Past memory_limit, or the system refused memory or a thread."""


class KernelError(Error):
    """A kernel called tr_fail or misused its context."""


class HangError(Error):
    """Kernels wait for something that nothing can bring about."""


class TimedOutError(Error):
    """No task finished within timeout_ms. Tasks are still running."""


class PlatformError(Error):
    """There is no such platform in this build."""


class CheckError(Error):
    """A simulator found a race, or something else that a device would get wrong."""


class PeerError(Error):
    """Another rank failed or died."""


class FileError(Error):
    """A profile could not be written."""


class CancelledError(Error):
    """Tasks did not run, because of Runtime.cancel() or an interrupted submit."""


class CompileError(Error):
    """C or .pto source was refused. The text is all that the compiler said."""
