"""The errors that users see. Each message says where, what is wrong and what to do."""


class PidnnError(Exception):
    """Base of all errors that pidnn raises on purpose."""

    exit_status = 2


class CheckError(PidnnError):
    """A goal or a check failed."""

    exit_status = 1


class InputError(PidnnError, ValueError):
    """A file, an option or an argument is wrong."""

    exit_status = 2


class LinkError(PidnnError):
    """A link or a device failed."""

    exit_status = 3
