"""SQL that undoes what exports do to a value: null markers, IDs as floats, and lists as text."""

from nis_jax.io.database import literal

_TYPED = ("prefix", "user_query")
_ITEM_IDS = ("item_id", "object_id")
_OPTIONAL_TEXT = ("creator", "aliases", "type", "user", "session")
WORDS_FOR_NOTHING = (
    *(r"\N", "NULL", "null", "(null)", "[NULL]", "<null>"),  # Databases and their clients.
    *("None", "NaN", "nan", "<NA>", "NA", "N/A", "n/a", "#N/A", "undefined"),
)

_POINT_ZERO = r"-?(0|[1-9]\d*)\.0+"
_EXPONENT = r"-?\d(\.\d+[eE]\+?|[eE]\+)\d\d?"  # Without the point or the plus, 5e10 may be hex.
_LARGEST_EXACT_FLOAT = 2**53 - 1
EXPECTED_ID = "all of its digits, but a float or a spreadsheet has rounded it. Export IDs as text"

_DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*"'
_SINGLE_QUOTED = r"'(?:[^'\\]|\\.)*'"


def is_id(column: str) -> bool:
    return column.endswith("_id")


def is_item_id(column: str) -> bool:
    return column in _ITEM_IDS


def null_markers(column: str) -> tuple[str, ...]:
    """What means "nothing" in this column. A song can be called NULL, and NA is a country."""
    if column in (*_TYPED, "title"):
        return (r"\N",)
    if column in _OPTIONAL_TEXT or (is_id(column) and not is_item_id(column)):
        return WORDS_FOR_NOTHING
    return (r"\N", "NULL")


def trimmed(column: str) -> str:
    """Spaces around a value mean nothing, except after what somebody typed."""
    trim = "ltrim" if column in _TYPED else "trim"
    is_ascii = f"strlen({column}) = length({column})"
    # Trimming decodes every character, and most values have no need of it.
    is_bare = f"{is_ascii} AND NOT starts_with({column}, ' ') AND NOT ends_with({column}, ' ')"
    return f"CASE WHEN {is_bare} THEN {column} ELSE {trim}({column}) END"


def without_markers(cell: str, markers: tuple[str, ...]) -> str:
    # DuckDB would turn a long IN into a join, which is slower.
    is_nothing = " OR ".join(f"{cell} = {literal(marker)}" for marker in ("", *markers))
    return f"CASE WHEN {is_nothing} THEN NULL ELSE {cell} END"


def is_whole_number(cell: str) -> str:
    return rf"regexp_full_match({plain_id(cell)}, '-?\d+')"


def plain_id(cell: str) -> str:
    """101 for 101.0, 101.000 and 1.01E2. Anything else, such as 007 or 1.10, stays as it is."""
    number = f"try_cast({cell} AS DOUBLE)"
    return f"""CASE
        WHEN NOT {_may_be_float(cell)} THEN {cell}
        WHEN regexp_full_match({cell}, '{_POINT_ZERO}') THEN split_part({cell}, '.', 1)
        WHEN regexp_full_match({cell}, '{_EXPONENT}') AND {number} = floor({number})
            THEN coalesce(try_cast({number} AS BIGINT)::VARCHAR, {cell})
        ELSE {cell} END"""


def is_rounded(cell: str) -> str:
    """Floats lose digits past 2⁵³, and spreadsheets save twelve digits or more as 1.23457E+11."""
    size = f"abs(try_cast({cell} AS DOUBLE))"
    return rf"""CASE
        WHEN NOT {_may_be_float(cell)} THEN false
        WHEN regexp_full_match({cell}, '\d(\.\d{{1,5}})?[eE]\+\d\d') THEN {size} >= 1e11
        WHEN regexp_full_match({cell}, '{_EXPONENT}|-?\d+\.0') THEN {size} > {_LARGEST_EXACT_FLOAT}
        ELSE false END"""


def is_rounded_float32(cell: str) -> str:
    return f"abs(try_cast({cell} AS DOUBLE)) >= {2**24}"


def _may_be_float(cell: str) -> str:
    """Spares ordinary IDs the regular expressions."""
    return f"(contains({cell}, '.') OR contains({cell}, '+'))"


def as_list(cell: str) -> str:
    """A VARCHAR[] from `a|b`, JSON, Python's `['a', 'b']`, Spark's `[a, b]` or Postgres's `{a,b}`.

    It has no null or empty element, and is NULL if the cell is.
    """
    in_brackets = rf"""{_DOUBLE_QUOTED}|{_SINGLE_QUOTED}|[^\s,|\[\]"'][^,|\[\]]*"""
    in_braces = rf"""{_DOUBLE_QUOTED}|[^\s,|{{}}"][^,|{{}}"]*"""
    python = _elements(cell, in_brackets, quotes="\"'", nulls="'None', 'nan', 'null', 'NULL'")
    postgres = _elements(cell, in_braces, quotes='"', nulls="'NULL'")
    is_python = literal(rf"\[[\s,]*(({in_brackets})[\s,]*)*\]")
    is_postgres = literal(rf"\{{[\s,]*(({in_braces})[\s,]*)*\}}")
    elements = f"""CASE
        WHEN starts_with({cell}, '[') AND json_valid({cell}) THEN from_json({cell}, '["VARCHAR"]')
        WHEN regexp_full_match({cell}, {is_python}) THEN {python}
        WHEN regexp_full_match({cell}, {is_postgres}) THEN {postgres}
        ELSE string_split({cell}, '|') END"""
    return f"[trim(part) FOR part IN ({elements}) IF trim(part) <> '']"


def _elements(cell: str, element: str, quotes: str, nulls: str) -> str:
    # Python writes the kinds of space that it will not print as \xa0 or \u3000.
    inside = r"regexp_replace(found[2:-2], '\\(x[0-9a-f]{2}|u[0-9a-f]{4})', ' ', 'g')"
    unescaped = rf"regexp_replace({inside}, '\\(.)', '\1', 'g')"
    return f"""[
        CASE WHEN contains({literal(quotes)}, found[1]) THEN {unescaped} ELSE found END
        FOR found IN regexp_extract_all({cell}[2:-2], {literal(element)})
        IF NOT list_contains([{nulls}], trim(found))
    ]"""
