"""The one exception that the command line prints without a traceback."""

import errno


class NisError(ValueError):
    """Something the user can put right. The message names the place, the cause and the fix."""


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return (
                f"{place}{error.strerror}. Free some space, there and under $TMPDIR, and run the "
                "same command again. Finished datasets and models are intact."
            )
        return f"{place}{error.strerror}."
    return str(error) if isinstance(error, NisError) else f"{type(error).__name__}: {error}"
