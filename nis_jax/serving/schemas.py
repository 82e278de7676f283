"""What the HTTP endpoints take and give, with their limits."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints, model_validator

from nis_jax.core.request import MAX_FIELD
from nis_jax.features.inputs import MAX_CANDIDATES
from nis_jax.search.engine import MAX_QUERY

MAX_BODY_BYTES = 2**20
MAX_LIMIT = 100
MAX_OFFSET = 1000
MAX_RANK = max(MAX_OFFSET + MAX_LIMIT, MAX_CANDIDATES)
MAX_ID = 128

Typed = Annotated[str, Field(max_length=MAX_QUERY)]
Text = Annotated[str, Field(max_length=MAX_FIELD)]
Identifier = Annotated[str, Field(min_length=1, max_length=MAX_ID, pattern=r"^[!-~]+$")]
Person = Annotated[str, Field(min_length=1, max_length=MAX_ID, pattern=r"^\S(.*\S)?$")]
Value = bool | int | Annotated[float, Field(allow_inf_nan=False)] | Text | None
Context = dict[Text, Value | list[Value]]

IGNORED_BY_RERANK = frozenset(
    {
        "model",
        "rank_fields",
        "max_chunks_per_doc",
        "max_tokens_per_doc",
        "priority",
        "truncation",
    }
)
"""What clients of Cohere's and similar rerankers send along."""
_TYPES = "Item types, `music` or `podcast`. Several are alternatives."


class Asked(BaseModel, extra="forbid"):
    """A key that would change nothing is refused, since its sender counts on it."""


class Play(Asked, coerce_numbers_to_str=True):
    item_id: Text
    timestamp: float | Text | None = Field(None, description="ISO 8601, or since 1970.")
    count: float | None = None


class UserPlay(Play):
    user_id: Person


class FromSomeone(Asked):
    session_id: Identifier | None = Field(None, description="Ties keystrokes together in the log.")
    user_id: Person | None = Field(
        None, description="For the log. With the admin key, this person's stored history is used."
    )


class WithSignals(Asked):
    history: list[Play | Text] = Field([], fail_fast=True, description="What this person played.")
    time: str | float | None = Field(None, description="ISO 8601, or since 1970. Default: now.")
    context: Context = Field({}, description="Your own signals, such as a country.")


class Page(FromSomeone):
    q: Typed = Field(description="What is in the search box.")
    limit: int = Field(10, ge=1, le=MAX_LIMIT)
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many hits to skip.")
    explain: bool = Field(False, description="Give each hit's sources and feature values.")


class Search(Page):
    type: list[str] = Field(default_factory=list, description=_TYPES)
    filter: list[str] = Field(
        default_factory=list, description="`column:value`. Values of one column are alternatives."
    )


class PostedSearch(Page, WithSignals):
    type: str | list[str] | None = Field(None, description=_TYPES)
    filter: Context | None = Field(None, description="Each column's value, or its alternatives.")


class Claims(BaseModel):
    """What a token may say."""

    sub: Person | None = None
    filter: Context | None = None


class Highlight(BaseModel):
    field: str = Field(description="`title`, `creator`, or a key of `fields`.")
    start: int
    end: int = Field(description="One past the last code point.")


class Hit(BaseModel):
    item_id: str
    title: str
    creator: str
    type: str
    score: float
    highlights: list[Highlight]
    fields: dict[str, Any] = Field(description="The `show` columns, and others that matched.")
    played: bool = Field(description="Whether the item is in the person's history.")
    explanation: dict[str, Any] | None = None


class Found(BaseModel):
    hits: list[Hit]
    podcast_probability: float | None
    took_ms: float
    session_id: str
    request_id: str


class Click(Asked):
    """The query and the two IDs are those of the search that showed the item."""

    q: Typed
    session_id: Identifier
    request_id: Identifier
    item_id: Text
    rank: int = Field(
        ge=1, le=MAX_RANK, description="From 1, counting the hits that `offset` skipped."
    )
    user_id: Person | None = Field(None, description="Not needed: it is the search's.")


class Document(BaseModel, extra="allow"):
    """Fields left out come from the catalog, if it has the ID. Others are your own signals."""

    item_id: Text | None = None
    title: Text | None = None
    text: Text | None = Field(None, description="Another name for `title`.")
    creator: Text | None = None
    type: Text | None = None
    popularity: float | None = Field(None, ge=0, allow_inf_nan=False)


class Rerank(FromSomeone, WithSignals):
    query: Typed
    documents: list[Document | Text] = Field(max_length=MAX_CANDIDATES, fail_fast=True)
    top_n: int | None = Field(None, ge=1)
    return_documents: bool | None = Field(None, description="Send each document back.")

    @model_validator(mode="before")
    @classmethod
    def _without_ignored(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {key: value for key, value in body.items() if key not in IGNORED_BY_RERANK}


class Result(BaseModel):
    index: int
    relevance_score: float
    document: dict[str, Any] | None = Field(None, description="As it was sent, with a `text`.")


class Reranked(BaseModel):
    results: list[Result]
    session_id: str
    request_id: str
    id: str = Field(description="`request_id`, as Cohere names it.")
    model: str
    usage: dict[str, int] = Field(description="For Jina's clients. No tokens are counted.")


class NewItem(BaseModel, extra="allow"):
    """A whole row of the catalog. Other keys are the columns that the config names."""

    __pydantic_extra__: Context
    item_id: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_FIELD),
        Field(coerce_numbers_to_str=True),
    ]
    title: Text


class Forgotten(BaseModel):
    plays: int
    log_rows: int
    unread_files: list[str] = Field(description="In the log folder, but not plain event logs.")


class Settings(BaseModel):
    types: list[str]
    filters: dict[str, list[Any]] = Field(description="Each filter column's commonest values.")
    show: list[str]


class Refusal(BaseModel):
    detail: str


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(
        description="`degraded` while recording fails or new files are not served. Searches work."
    )
    model: str = Field(description="The run's folder, or `built-in`, and a checksum of the model.")
    items: int
    recording: bool = Field(description="Whether there is a log, and it can be written.")
    reloads: int
    reload_failed: bool = Field(description="Whether the files have changed and are not served.")
    reload_held: str | None = Field(description="Why a reload waits, and how to confirm it.")
