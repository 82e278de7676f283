"""What the HTTP endpoints take and give, with their limits."""

from typing import Annotated

from pydantic import BaseModel, Field

from nis_jax.features.inputs import MAX_CANDIDATES, MAX_FIELD
from nis_jax.serving.engine import MAX_QUERY

MAX_BODY_BYTES = 2**20
MAX_LIMIT = 100
MAX_ID = 128

Typed = Annotated[str, Field(max_length=MAX_QUERY)]
Text = Annotated[str, Field(max_length=MAX_FIELD)]
Identifier = Annotated[str, Field(min_length=1, max_length=MAX_ID, pattern=r"^[!-~]+$")]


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


class Found(BaseModel):
    hits: list[Hit]
    podcast_probability: float | None
    took_ms: float
    session_id: str
    request_id: str


class Click(BaseModel):
    """The query and the two IDs are those of the search that showed the item."""

    q: Typed
    session_id: Identifier
    request_id: Identifier
    item_id: Text
    rank: int = Field(ge=1, le=MAX_LIMIT, description="From 1.")


class Document(BaseModel):
    """Fields left out come from the catalog, if it has the ID."""

    item_id: Text | None = None
    title: Text | None = None
    text: Text | None = Field(None, description="Another name for `title`.")
    creator: Text | None = None
    type: Text | None = None
    popularity: float | None = Field(None, ge=0, allow_inf_nan=False)


class Rerank(BaseModel):
    query: Typed
    documents: list[Document | Text] = Field(max_length=MAX_CANDIDATES, fail_fast=True)
    top_n: int | None = Field(None, ge=1)


class Result(BaseModel):
    index: int
    relevance_score: float


class Reranked(BaseModel):
    results: list[Result]


class Health(BaseModel):
    status: str
    items: int
    recording: bool
    reloads: int
    reload_failed: bool = Field(description="Whether the files have changed and cannot be opened.")
