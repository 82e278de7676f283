"""Who is calling, and what they may do."""

import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import ValidationError
from starlette.exceptions import HTTPException

from nis_jax.core.errors import NisError
from nis_jax.serving import schemas
from nis_jax.serving.tokens import KEY_VARIABLE, claims_of


class Caller(NamedTuple):
    is_admin: bool = False
    person: str | None = None
    filter: Mapping[str, Any] | None = None

    def verified(self, user_id: str | None) -> str | None:
        """The person whose stored history this request may use. A bare `user_id` is nobody."""
        if self.is_admin:
            return user_id
        if self.person is not None and user_id not in (None, self.person):
            raise HTTPException(403, "user_id is not the token's person. Leave it out.")
        return self.person


ANYONE, ADMIN = Caller(), Caller(is_admin=True)


@dataclass(frozen=True)
class Access:
    key: str | None = field(default=None, repr=False)
    requires_token: bool = False

    def __post_init__(self) -> None:
        if self.requires_token and self.key is None:
            raise NisError(f"--require-token needs a key to check tokens with. Set {KEY_VARIABLE}.")

    def caller(self, authorization: str | None, may_be_foreign: bool = False) -> Caller:
        """`may_be_foreign` is for clients of other rerankers, which always send some key."""
        if self.key is None:
            return ANYONE
        scheme, _, bearer = (authorization or "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""
        if hmac.compare_digest(bearer.encode("latin-1"), self.key.encode()):
            return ADMIN
        if bearer.count(".") == 2:
            return _bearer_of(bearer, self.key)
        if bearer and (self.requires_token or not may_be_foreign):
            raise _unauthorized("The bearer is neither the admin key nor a token.")
        if self.requires_token:
            raise _unauthorized("This server needs a token. Send Authorization: Bearer TOKEN.")
        return ANYONE

    def check_admin(self, authorization: str | None) -> None:
        if self.key is None:
            raise HTTPException(403, f"Nothing can be changed: the server has no {KEY_VARIABLE}.")
        caller = self.caller(authorization)
        if caller is ANYONE:
            raise _unauthorized("This needs the admin key. Send Authorization: Bearer KEY.")
        if not caller.is_admin:
            raise HTTPException(403, "This needs the admin key; a token cannot change anything.")


def _bearer_of(token: str, key: str) -> Caller:
    try:
        claims = schemas.Claims.model_validate(claims_of(token, key))
    except NisError as error:
        raise _unauthorized(str(error)) from None
    except ValidationError:
        raise _unauthorized(
            'A token\'s sub must be a user ID, and its filter like {"markets": "DE"}.'
        ) from None
    return Caller(person=claims.sub, filter=claims.filter)


def _unauthorized(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
