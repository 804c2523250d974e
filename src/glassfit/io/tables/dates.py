"""Dates as people write them, converted to ISO 8601 for pandas to parse."""

import datetime
import re

ORDERS = ("dmy", "mdy", "ymd")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: str(month)
    for month, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, 9)
}
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ", re.IGNORECASE)
_TIME = re.compile(
    r"(?:T|,? +)(\d\d?):(\d\d)(:\d\d(?:[.,]\d+)?)? ?([ap]m)? ?(Z|UTC|GMT|[-+]\d\d(?::?\d\d)?)?$",
    re.IGNORECASE | re.ASCII,
)
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})", re.ASCII)
_DAY, _MONTH = r"(?P<d>\d\d?)(?:st|nd|rd|th)?", r"(?P<m>[a-z]{3,9})"
_NAMED = [
    re.compile(r"[-/., ]+".join(parts), re.IGNORECASE | re.ASCII)
    for parts in (
        (_DAY, _MONTH, r"(?P<y>\d{4}|\d\d)"),
        (_MONTH, _DAY, r"(?P<y>\d{4}|\d\d)"),
        (r"(?P<y>\d{4})", _MONTH, _DAY),
        (_MONTH, r"(?P<y>\d{4})"),
    )
]
_YEAR_AND_MONTH = re.compile(r"((?:19|20)\d\d)-(\d\d)")
_SHORT_YEAR = re.compile(r"(?!.*\d{4})")
_MAX_LENGTH = 80
_SPREADSHEET_EPOCH = datetime.datetime(1899, 12, 30)

ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)?(?:Z|[-+]\d\d:\d\d)?")
ZONE = re.compile(r":\d\d(?:\.\d+)?(?:Z|[-+]\d\d(?::?\d\d)?)$")


def is_date(text: str) -> bool:
    """Return whether text is a date in any order of day, month and year."""
    return any(to_iso(text, order) for order in ORDERS)


def is_month(text: str) -> bool:
    """Return whether text looks like 2011-12, which could be a month or a season."""
    return bool(_YEAR_AND_MONTH.fullmatch(text))


def is_season(text: str) -> bool:
    """Return whether text is a year and the last two digits of the next, such as 2011-12."""
    return is_month(text) and (int(text[:4]) + 1) % 100 == int(text[5:])


def has_short_year(text: str) -> bool:
    """Return whether a date leaves out its century."""
    return bool(_SHORT_YEAR.match(_TIME.sub("", text)))


def to_iso(text: str, order: str) -> str | None:
    """Return a date in ISO 8601, or None. `order` matters only if the text does not show it."""
    if len(text) > _MAX_LENGTH:  # the search for a time is slow in long text
        return None
    if weekday := _WEEKDAY.match(text):
        text = text[weekday.end() :]
    clock = ""
    if time := _TIME.search(text):
        text, clock = text[: time.start()], _clock(time)
    parts = _year_month_day(text, order)
    if not parts or len(parts[0]) not in (2, 4) or len(parts[2]) > 2:
        return None
    year, month, day = map(int, parts)
    if len(parts[0]) == 2:
        year += 1900 if year >= 69 else 2000
    try:
        return datetime.date(year, month, day).isoformat() + clock
    except ValueError:
        return None


def number_to_iso(text: str) -> str | None:
    """Return in ISO 8601 a date that is written as 20240131 or as a spreadsheet's day number."""
    if re.fullmatch(r"\d{8}", text):
        return to_iso(f"{text[:4]}-{text[4:6]}-{text[6:]}", "ymd")
    if re.fullmatch(r"[1-7]\d{4}(\.\d+)?", text):
        elapsed = datetime.timedelta(seconds=round(float(text) * 86400))
        return (_SPREADSHEET_EPOCH + elapsed).isoformat()
    return None


def _year_month_day(text: str, order: str) -> tuple[str, str, str] | None:
    if match := _NUMERIC.fullmatch(text):
        fields = match.group(1, 3, 4)
        if match[2] == "." and len(text) < 8:  # a version, such as 1.2.10
            return None
        named = dict(zip("ymd" if len(fields[0]) == 4 else order, fields, strict=True))
        return named["y"], named["m"], named["d"]
    if match := _YEAR_AND_MONTH.fullmatch(text):
        return match[1], match[2], "1"
    for pattern in _NAMED:
        if (match := pattern.fullmatch(text)) and match["m"].lower() in _MONTHS:
            return match["y"], _MONTHS[match["m"].lower()], match.groupdict().get("d", "1")
    return None


def _clock(time: re.Match[str]) -> str:
    hour, minute, seconds, half, zone = time.groups("")
    if half:
        hour = str(int(hour) % 12 + 12 * (half.lower() == "pm"))
    return f"T{hour:0>2}:{minute}{seconds.replace(',', '.')}{'Z' if zone.isalpha() else zone}"
