"""Request IDs that say where in the event logs their list is.

So any server with the same folder can check a click against the very rows that were shown, and
none needs a key or a memory of its searches.
"""

import base64
import datetime
import re
import secrets
from typing import NamedTuple

BLOCK_BYTES = 2**16
"""An exact offset would tell each client the size of what others searched for in between."""

_EPOCH = datetime.date(1970, 1, 1)
_FORM = re.compile(r"[\w-]{24}r", re.ASCII)


class LogFile(NamedTuple):
    day: datetime.date
    token: bytes
    """Four random bytes."""

    @property
    def name(self) -> str:
        return f"events-{self.day}-{self.token.hex()}.jsonl"


class Place(NamedTuple):
    file: LogFile
    block: int
    """The list's first row begins in this block of the file."""


NOWHERE = Place(LogFile(_EPOCH, bytes(4)), 0)
"""The place of a list that was not recorded."""


def new_request_id(place: Place) -> str:
    days = (place.file.day - _EPOCH).days
    packed = days.to_bytes(2) + place.file.token + place.block.to_bytes(3) + secrets.token_bytes(9)
    # The log reader takes an ID that ends in a digit for a counter.
    return base64.urlsafe_b64encode(packed).decode() + "r"


def place_of(request_id: str) -> Place | None:
    """None for text that is not one of our IDs."""
    if not _FORM.fullmatch(request_id):
        return None
    packed = base64.urlsafe_b64decode(request_id[:-1])
    days, token, block = int.from_bytes(packed[:2]), packed[2:6], int.from_bytes(packed[6:9])
    return Place(LogFile(_EPOCH + datetime.timedelta(days), token), block)
