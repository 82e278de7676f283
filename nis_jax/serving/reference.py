"""`/docs`: the OpenAPI schema as a page with no script, which loads nothing from anywhere."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

_LIMITS = ("minimum", "maximum", "maxLength", "maxItems", "default")


def reference_page(openapi: Mapping[str, Any]) -> str:
    template = jinja2.Template(Path(__file__).with_suffix(".html").read_text(), autoescape=True)
    return template.render(api=openapi, kind=_kind)


def _kind(schema: Mapping[str, Any]) -> str:
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if "anyOf" in schema:
        return " or ".join(map(_kind, schema["anyOf"]))
    name = f"list of ({_kind(schema['items'])})" if "items" in schema else schema.get("type", "any")
    limits = ", ".join(f"{key} {schema[key]}" for key in _LIMITS if schema.get(key))
    return f"{name} [{limits}]" if limits else name
