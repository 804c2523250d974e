"""Find the position of a category's level in SQL, as `Categorical.code` does in Python.

A level also matches in another letter case, with spaces around it, or in another type, such as 4.0
for 4 and 1 for true. That holds only where it leaves no doubt which level is meant.
"""

import re
from collections import Counter, defaultdict

from sqlglot import exp

from glassfit.errors import warn
from glassfit.io.sql.engines import (
    Engine,
    Sql,
    call,
    cast,
    chain,
    double,
    is_null,
    quoted,
    when,
    whole,
)
from glassfit.io.sql.query_steps import QuerySteps
from glassfit.tables.columns import UNSEEN, Categorical, Level, loose_key

# What `str.strip` removes.
_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001))))
_NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d")
_NESTED_REPLACEMENTS = 10
_LONGEST_LIST = 200
_text = exp.Literal.string


def read_level(column: Categorical, steps: QuerySteps) -> Sql:
    """Return the position of a cell's level, or `UNSEEN`."""
    engine, name = steps.engine, str(column.name)
    codes = {level: code for code, level in enumerate(column.levels) if level is not None}
    if engine.dialect == "postgres":  # whose text cannot hold a null character
        codes = {level: code for level, code in codes.items() if "\0" not in str(level)}
    keys = {level: str(loose_key(level)) for level in codes}
    counts = Counter(keys.values())
    loose = {keys[level]: code for level, code in codes.items() if counts[keys[level]] == 1}
    exact = {
        level if isinstance(level, str) else keys[level]: code
        for level, code in codes.items()
        if counts[keys[level]] > 1 or not _is_plain(level)
    }
    numbers = {float(key): code for key, code in loose.items() if _is_number(key)}
    numbers |= {float(level): code for level, code in codes.items() if not isinstance(level, str)}
    loose = _other_spellings(column, loose) | loose

    text = steps.define(name, _as_text(steps.source(name), engine))
    key = _folded(text.copy(), list(map(str, codes)), name, steps)
    found = [_lookup(text, exact, engine)] if exact else []
    found += [_lookup(key, loose, engine)] if loose else []
    missing = [is_null(text.copy())]
    if numbers:
        number = steps.define(name, _as_float(steps.source(name), engine))
        branches = ((engine.number(value), whole(code)) for value, code in numbers.items())
        found.append(when(*branches, of=number.copy()))
        if engine.dialect == "sqlite":  # whose text for a number has only 15 digits
            found[:-1] = [when((is_null(number.copy()), each)) for each in found[:-1]]
        else:
            missing.append(exp.EQ(this=number.copy(), expression=double(_text("NaN"))))
    if_missing = whole(len(column.levels) - 1 if None in column.levels else UNSEEN)
    known = call("COALESCE", *found, whole(UNSEEN)) if found else whole(UNSEEN)
    return steps.define(name, when((chain(exp.Or, missing), if_missing), otherwise=known))


def _is_plain(level: Level) -> bool:
    """Return whether every engine is sure to turn a level's text into its key."""
    text = str(level).strip(_SPACES)
    return text.isascii() and text.isprintable()


def _is_number(key: str) -> bool:
    """Return whether some floating-point number has this key. That of 7 is not "007"."""
    return bool(_NUMBER.fullmatch(key)) and loose_key(float(key)) == key


def _other_spellings(column: Categorical, keys: dict[str, int]) -> dict[str, int]:
    """Return how databases write the levels that are booleans or dates."""
    found = {word: keys[key] for word, key in (("true", "1"), ("false", "0")) if key in keys}
    times = [key for key in keys if _TIME.match(key)]
    for key in times:
        found |= dict.fromkeys([key.replace(" ", "t"), key.removesuffix(" 00:00:00")], keys[key])
    if odd := [key for key in times if not _TIME.fullmatch(key)]:
        warn(
            f"The levels of {column.name!r} are times with a zone or with fractions of a second. "
            f"The query matches them as text, so the table must spell them like {odd[0]!r}."
        )
    return found


def _as_text(source: Sql, engine: Engine) -> Sql:
    """Return a cell as text that is compared byte by byte, whatever the column's collation."""
    collation = quoted("C" if engine.dialect == "postgres" else "binary")
    return exp.Collate(this=cast(source, "TEXT"), expression=collation)


def _as_float(source: Sql, engine: Engine) -> Sql:
    """Return a cell of a type that is written with decimals as a number, and otherwise NULL."""
    if engine.dialect == "postgres":
        # Not every type has a cast to a number, and the query must be valid for each.
        kind, text = cast(call("PG_TYPEOF", source.copy()), "TEXT"), cast(source, "TEXT")
        single, others = double(cast(text.copy(), "FLOAT")), ("double precision", "numeric")
        branches = [(_text(name), double(text.copy())) for name in others]
        return when((_text("real"), single), *branches, of=kind)
    kind = call("SUBSTR", call("TYPEOF", source.copy()), whole(1), whole(4))
    starts = ["real"] if engine.dialect == "sqlite" else ["DOUB", "FLOA", "DECI"]
    return when((exp.In(this=kind, expressions=list(map(_text, starts))), double(source)))


def _folded(text: Sql, levels: list[str], name: str, steps: QuerySteps) -> Sql:
    """Return text without its outer spaces and in lower case. LOWER may know only ASCII."""
    engine, written = steps.engine, "".join(levels)
    spaces = steps.constant("spaces", engine.characters(_SPACES))
    text = call("BTRIM" if engine.dialect == "postgres" else "TRIM", text, spaces)
    letters = {c for c in written + written.upper() + written.lower() if not c.isascii()}
    for i, letter in enumerate(sorted(c for c in letters if c != c.casefold()), 1):
        text = call("REPLACE", text, _text(letter), _text(letter.casefold()))
        if i % _NESTED_REPLACEMENTS == 0:
            text = steps.define(name, text)
    return steps.define(name, call("LOWER", text))


def _lookup(text: Sql, codes: dict[str, int], engine: Engine) -> Sql:
    """Return the code of a text, or NULL. A long list is divided by the last two characters."""

    def among(keys: list[str]) -> Sql:
        return when(*((engine.text(key), whole(codes[key])) for key in keys), of=text.copy())

    if len(codes) <= _LONGEST_LIST:
        return among(list(codes))
    groups = defaultdict(list)
    for key in codes:
        groups[key[-2:]].append(key)
    function, length = ("SUBSTR", -2) if engine.dialect == "sqlite" else ("RIGHT", 2)
    branches = ((engine.text(ending), among(keys)) for ending, keys in groups.items())
    return when(*branches, of=call(function, text.copy(), whole(length)))
