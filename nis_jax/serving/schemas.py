"""What the HTTP endpoints take and give, with their limits."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, model_validator

from nis_jax.core.request import MAX_FIELD
from nis_jax.features.inputs import MAX_CANDIDATES
from nis_jax.search.engine import MAX_QUERY

MAX_BODY_BYTES = 2**20
MAX_LIMIT = 100
MAX_ID = 128

Typed = Annotated[str, Field(max_length=MAX_QUERY)]
Text = Annotated[str, Field(max_length=MAX_FIELD)]
Identifier = Annotated[str, Field(min_length=1, max_length=MAX_ID, pattern=r"^[!-~]+$")]
Value = bool | int | Annotated[float, Field(allow_inf_nan=False)] | Text | None
Context = dict[Text, Value | list[Value]]

IGNORED_BY_RERANK = frozenset(
    {
        "model",
        "return_documents",
        "rank_fields",
        "max_chunks_per_doc",
        "max_tokens_per_doc",
        "priority",
        "truncation",
    }
)
"""What clients of Cohere's and similar rerankers send along."""


class Asked(BaseModel, extra="forbid"):
    """A key that would change nothing is refused, since its sender counts on it."""


class Search(Asked):
    q: Typed = Field(description="What is in the search box.")
    limit: int = Field(10, ge=1, le=MAX_LIMIT)
    type: str = Field("", description="An item type, `music` or `podcast`.")
    session_id: Identifier | None = Field(None, description="Ties keystrokes together in the log.")
    user_id: Identifier | None = Field(None, description="Ties one person's sessions together.")
    explain: bool = Field(False, description="Give each hit's sources and feature values.")


class PostedSearch(Search):
    time: str | float | None = Field(None, description="ISO 8601, or since 1970. Default: now.")
    context: Context = Field({}, description="Your own signals, such as a country.")


class Highlight(BaseModel):
    field: str = Field(description="`title` or `creator`.")
    start: int
    end: int = Field(description="One past the last code point.")


class Hit(BaseModel):
    item_id: str
    title: str
    creator: str
    type: str
    score: float
    highlights: list[Highlight]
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
    rank: int = Field(ge=1, le=MAX_LIMIT, description="From 1.")
    user_id: Identifier | None = Field(None, description="Not needed: it is the search's.")


class Document(BaseModel, extra="allow"):
    """Fields left out come from the catalog, if it has the ID. Others are your own signals."""

    item_id: Text | None = None
    title: Text | None = None
    text: Text | None = Field(None, description="Another name for `title`.")
    creator: Text | None = None
    type: Text | None = None
    popularity: float | None = Field(None, ge=0, allow_inf_nan=False)


class Rerank(Asked):
    query: Typed
    documents: list[Document | Text] = Field(max_length=MAX_CANDIDATES, fail_fast=True)
    top_n: int | None = Field(None, ge=1)
    time: str | float | None = None
    context: Context = {}

    @model_validator(mode="before")
    @classmethod
    def _without_ignored(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        return {key: value for key, value in body.items() if key not in IGNORED_BY_RERANK}


class Result(BaseModel):
    index: int
    relevance_score: float


class Reranked(BaseModel):
    results: list[Result]


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(
        description="`degraded` while recording fails or new files are not served. Searches work."
    )
    items: int
    recording: bool = Field(description="Whether there is a log, and it can be written.")
    reloads: int
    reload_failed: bool = Field(description="Whether the files have changed and are not served.")
    reload_held: str | None = Field(description="Why a reload waits, and how to confirm it.")
