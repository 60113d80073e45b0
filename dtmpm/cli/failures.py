"""One plain message and an exit status for whatever stopped a command."""

import errno

from dtmpm.errors import DriftError, InputError, JobError

# By name, since the libraries of remote storage are optional.
_CREDENTIAL_ERRORS = {"NoCredentialsError", "PartialCredentialsError", "ProfileNotFound"}
_ENDPOINT_ERRORS = {"EndpointConnectionError", "ConnectTimeoutError", "ReadTimeoutError"}


def explain(error: BaseException) -> tuple[int, str]:
    """Return the exit status and the message, with any notes that the job added to the error."""
    if isinstance(error, ValueError) and str(error).startswith("Protocol not known"):  # From fsspec.
        return 2, f"{error}. Give a local path, or a URL such as s3://bucket/name."
    message = " ".join([_describe(error), *getattr(error, "__notes__", ())])
    return (2 if isinstance(error, InputError) else 3 if isinstance(error, DriftError) else 1), message


def _describe(error: BaseException) -> str:
    kind = type(error).__name__
    if isinstance(error, InputError | JobError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "Stopped."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer --workers, fewer columns or a larger machine."
    if kind in _CREDENTIAL_ERRORS or (isinstance(error, PermissionError) and not error.filename):
        return (
            f"The storage refused access ({error}). Check the credentials, such as AWS_ACCESS_KEY_ID "
            "and AWS_SECRET_ACCESS_KEY, here and on every worker. "
            "Anything but a single file needs the right to list."
        )
    if kind in _ENDPOINT_ERRORS:
        return f"The storage does not answer ({error}). Check AWS_ENDPOINT_URL and the network."
    if isinstance(error, ImportError):
        return f"A library is missing, here or on a worker ({error}). S3 needs `pip install 'dtmpm[s3]'`."
    if isinstance(error, OSError):
        place = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return (
                f"The disk is full or a quota is reached{place}. Free some space and run the command again."
            )
        return f"{error.strerror or error}{place}."
    return f"Unexpected {kind}: {error}. Add --traceback to see where it arose."
