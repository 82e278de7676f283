"""The one exception that the command line prints without a traceback."""

import errno
import traceback

_BUCKET_LIBRARIES = ("gcsfs", "google.auth")


class NisError(ValueError):
    """Something the user can put right. The message names the place, the cause and the fix."""


def is_from_a_bucket(error: BaseException) -> bool:
    """Whether a bucket refused or could not be reached. Few such errors are an `OSError`."""
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    return any(module.startswith(_BUCKET_LIBRARIES) for module in modules)


def describe(error: BaseException) -> str:
    if isinstance(error, Exception) and is_from_a_bucket(error):
        return _of_a_bucket(error)
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return (
                f"{place}{error.strerror}. Free some space, there and under $TMPDIR, and run the "
                "same command again. Finished datasets and models are intact."
            )
        return f"{place}{error.strerror}."
    return str(error) if isinstance(error, NisError) else f"{type(error).__name__}: {error}"


def _of_a_bucket(error: Exception) -> str:
    said, code = " ".join(str(error).split()) or type(error).__name__, getattr(error, "code", None)
    if isinstance(error, FileNotFoundError):
        return f"The bucket has no {said}. Check the path."
    if code == 401 or said.startswith("Forbidden") or "google.auth" in type(error).__module__:
        advice = (
            "Run `gcloud auth application-default login`, or give the machine's service account "
            "access to the bucket."
        )
    else:
        advice = "Run the same command again once it answers; finished work is kept."
    return f"The bucket could not be used: {said.rstrip('.')}. {advice}"
