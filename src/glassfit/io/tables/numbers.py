"""Numbers as people write them: either decimal mark, grouped digits, signs and units."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

# Not NFKC, which would turn 10² into 102.
_TO_ASCII = (
    {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}
    | dict.fromkeys(map(ord, "−–"), ord("-"))
    | dict.fromkeys(map(ord, "\xa0\u202f\u2009’"), ord(" "))
)
_CURRENCY = r"(?:US|[ACR])?\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF"
# A closed list, because "1 winter" and "2 spring" are labels.
_MEASURES = r"[kmµ]?g|lbs?|oz|[kcm]?m|m[²³]|ft|mi|km/h|mph|[mM]?[lL]|kWh?|m?s|min|h|days|years"
_NUMBER = re.compile(
    rf"""(?P<sign>[-+]?)\ ?(?P<before>{_CURRENCY})?\ ?
    (?P<open>\()?(?P<late_sign>-?)
    (?P<digits>[.,]?[0-9](?:[0-9.,'\ ]*[0-9])?\.?)(?P<exponent>[eE][-+]?[0-9]{{1,9}})?
    (?P<last_sign>-?)(?(open)\))
    (?:\ ?(?P<after>%|°[CF]?|{_CURRENCY})|\ (?P<measure>{_MEASURES}))?""",
    re.VERBOSE,
)
# Shortcuts for the most common cells. Three digits after a point could be a group of thousands.
_WHOLE = re.compile(r"[-+]?(?:[0-9]+|inf|infinity)", re.IGNORECASE | re.ASCII)
_POINTED = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")
_DIGITS = {
    mark: re.compile(
        # Groups of three, or the Indian 12,34,567.
        rf"(\d*|[1-9]\d{{0,2}}([{group}' ])\d{{3}}(?:\2\d{{3}})*"
        rf"|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})([{mark}]\d*)?"
    )
    for mark, group in ((".", ","), (",", r"\."))
}


class Number(NamedTuple):
    """A cell as a Python literal under each decimal mark, or None where that mark does not fit."""

    with_point: str | None
    with_comma: str | None
    unit: str = ""
    bracketed: bool = False

    def literal(self, mark: str) -> str | None:
        return self.with_point if mark == "." else self.with_comma

    @property
    def is_ambiguous(self) -> bool:
        return bool(self.with_point and self.with_comma) and self.with_point != self.with_comma


def parse(cell: str | float) -> Number | None:
    """Read a stripped cell as a number, or return None."""
    if not isinstance(cell, str):
        literal = repr(cell).removesuffix(".0")
        return Number(literal, literal)
    text = cell if cell.isascii() else cell.translate(_TO_ASCII)
    if _WHOLE.fullmatch(text):
        return Number(text, text)
    if _POINTED.fullmatch(text):
        return Number(text, None)
    enclosed = text.startswith("(") and text.endswith(")")
    match = _NUMBER.fullmatch(text[1:-1] if enclosed else text)
    if not match:
        return None
    bracketed = enclosed or bool(match["open"])
    sign = match["sign"] + match["late_sign"] + match["last_sign"] + "-" * bracketed
    units = [unit for unit in match.group("before", "after", "measure") if unit]
    if len(sign) > 1 or len(units) > 1:
        return None
    exponent = match["exponent"] or ""
    if units == ["%"]:
        # Dividing by 100 would round twice.
        exponent = f"e{int(exponent[1:] or 0) - 2}"
    with_point, with_comma = (_literal(sign, match["digits"], exponent, mark) for mark in ".,")
    if not with_point and not with_comma:
        return None
    return Number(with_point, with_comma, "".join(units), bracketed)


def _literal(sign: str, digits: str, exponent: str, mark: str) -> str | None:
    match = _DIGITS[mark].fullmatch(digits)
    if not match:
        return None
    whole, fraction = match[1], match[3]
    if whole and not whole.isdigit():
        if exponent and exponent != "e-2":
            return None
        whole = re.sub(r"\D", "", whole)
    return f"{sign}{whole}{'.' + fraction[1:] if fraction else ''}{exponent}"


def proven_mark(numbers: Iterable[Number | None]) -> str | None:
    """Return the decimal mark that some numbers require, or the more common one of two."""
    needed = Counter(
        "." if number.with_point else ","
        for number in numbers
        if number and not (number.with_point and number.with_comma)
    )
    return needed.most_common(1)[0][0] if needed else None


def is_currency(unit: str) -> bool:
    """Return whether a unit is a currency sign."""
    return bool(re.fullmatch(_CURRENCY, unit))
