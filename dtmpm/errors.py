"""The errors and warnings that users are meant to read."""


class InputError(ValueError):
    """Bad input or usage. The message names the file, row or option, and the fix."""


class JobError(RuntimeError):
    """The input is fine but the job cannot go on: the cluster, the disk or the storage failed."""


class DamagedDataError(JobError):
    """A stored chunk is missing, truncated or altered."""


class DtmpmWarning(UserWarning):
    """A result was produced, but there is reason to doubt it."""
