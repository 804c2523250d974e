"""A fit's notes and warnings, reworded for the business reader of the report.

This is done to the finished text, because a saved model holds its notes as text. The report shows
the original under "Technical details".
"""

import re
from dataclasses import replace

from glassfit.core.summary import Note
from glassfit.models.glm.separation_messages import SEPARATION

_POINTER = "There is more on this under “Technical details”."
# Messages quote the user's names and values, which may contain full stops or look like code.
_QUOTED = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")""")
_SENTENCE = re.compile(rf"(?:{_QUOTED.pattern}|.)+?(?:\.\s+|$)", re.DOTALL)
# A keyword argument, a method call, a parameter's name as advice, or a command-line flag.
_CODE = re.compile(r"\w=\S|\w\(\)|\(\w+_\w+\)|\b(?:[Rr]aise|[Ll]ower|[Pp]ass) \w+_\w+|\s--[a-z]")
_CLAUSE = re.compile(r"[;:] |, (?:so|or|but|and|because) | \(")
_OUTLIERS = re.compile(
    r"far from the other values of (.+) \([^()]* to [^()]*\)[^()]*\. See row ", re.DOTALL
)


def without_rows(note: Note) -> Note:
    """Reword a note on outliers so that it gives neither their rows nor their values."""
    if found := _OUTLIERS.search(note.text):
        text = (
            f"Some values of {found[1]} are far from the others (outliers), which can distort a "
            "fit. The model's summary names the rows."
        )
        return replace(note, text=text)
    return note


def plain_note(note: Note) -> str:
    """Return a note without advice to a programmer, such as "Raise max_iter.", or opening jargon.

    If anything is left out, the text ends with a pointer to the full note.
    """
    sentences = [match[0].rstrip() for match in _SENTENCE.finditer(note.text)]
    if not sentences:
        return note.text
    first, rest = _without_code(sentences[0]), [s for s in sentences[1:] if not _find_code(s)]
    if separation := SEPARATION.match(first):
        first = (
            "Some outcomes never occur in part of the data, so the model is too certain about such "
            f"rows ({separation[1].lower()}): {first[separation.end() :]}"
        )
        rest = []  # They say the same in terms of the likelihood.
    kept = [sentence for sentence in (first, *rest) if sentence]
    if kept == sentences:
        return note.text
    return " ".join([*(kept or ["There is a note about one of the settings."]), _POINTER])


def _without_code(sentence: str) -> str:
    """Keep the clauses before the one that names an option, because they state the problem."""
    if not (code := _find_code(sentence)):
        return sentence
    breaks = [match.start() for match in _CLAUSE.finditer(_masked(sentence), 0, code.start() + 1)]
    return f"{sentence[: breaks[-1]]}." if breaks else ""


def _find_code(sentence: str) -> re.Match[str] | None:
    return _CODE.search(_masked(sentence))


def _masked(sentence: str) -> str:
    """Blank out what is quoted, keeping every position."""
    return _QUOTED.sub(lambda match: "'" * len(match[0]), sentence)
