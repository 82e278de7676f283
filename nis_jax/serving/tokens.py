"""Signed tokens that carry a person and a forced filter: JWTs, in HS256 with the admin key."""

import os
import time
from collections.abc import Mapping
from typing import Any

import jwt

from nis_jax.core.errors import NisError

KEY_VARIABLE = "NIS_ADMIN_KEY"
ALGORITHM = "HS256"
SHORTEST_KEY = 32
"""Whoever holds a token can test guesses of its key as fast as they like."""


def admin_key() -> str | None:
    return os.environ.get(KEY_VARIABLE, "").strip() or None


def make_token(
    user_id: str | None = None,
    filter: Mapping[str, Any] | None = None,
    *,
    seconds: float = 3600,
    key: str | None = None,
) -> str:
    """Its bearer searches as that person, within that filter. `key` defaults to $NIS_ADMIN_KEY."""
    claims: dict[str, Any] = {"exp": int(time.time() + seconds)}
    if user_id is not None:
        claims["sub"] = str(user_id)
    if filter:
        claims["filter"] = dict(filter)
    return jwt.encode(claims, _signing_key(key or admin_key()), ALGORITHM)


def claims_of(token: str, key: str) -> dict[str, Any]:
    # `iat` is not checked: a signer's clock that is a second ahead would spoil each new token.
    checks: Any = {"require": ["exp"], "verify_iat": False}
    try:
        return jwt.decode(token, _signing_key(key), [ALGORITHM], checks)
    except jwt.InvalidTokenError as error:
        raise NisError(f"The token is not valid: {error}.") from None


def _signing_key(key: str | None) -> jwt.Key:
    if key is None or len(key) < SHORTEST_KEY:
        raise NisError(
            f"Tokens need a key of at least {SHORTEST_KEY} characters in {KEY_VARIABLE}. "
            "Make one with: openssl rand -hex 32"
        )
    return jwt.Key.load(key, ALGORITHM)
