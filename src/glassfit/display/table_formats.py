"""A table of text cells, written as plain text, Markdown, HTML or LaTeX. Every cell stays text."""

import html
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # special after a line break
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "²": r"\textsuperscript{2}",
}
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$]")
# These marks change the direction of writing, which would reverse the numbers after a name.
_DIRECTION = re.compile("[\u202a-\u202e\u2066-\u2069]")


class Cell(NamedTuple):
    """Some text, with the stars that follow it. A `number` has a true minus sign in LaTeX."""

    text: str = ""
    stars: int = 0
    number: bool = False

    @property
    def bracketed(self) -> bool:
        return self.number and self.text.endswith(")")


Row = list[Cell]


@dataclass(frozen=True)
class Layout:
    """A header, sections of rows with a rule between them, and notes."""

    header: Row
    sections: list[list[Row]]
    notes: list[str]

    def _written(self, write: Callable[[Cell], str]) -> list[list[list[str]]]:
        """Return the header and the sections as text, without control characters."""
        return [
            [[write(cell._replace(text=_one_line(cell.text))) for cell in row] for row in section]
            for section in [[self.header], *self.sections]
        ]

    def text(self) -> str:
        # Stars and closing brackets hang to the right, so that the digits line up.
        room = max([1, *(cell.stars for rows in self.sections for row in rows for cell in row)])
        sections = self._written(lambda c: c.text + ("*" * c.stars).ljust(room - c.bracketed))
        rows = [row for section in sections for row in section]
        widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
        lines, rule = [], "-" * (sum(widths) + 2 * len(widths) - 2)
        for section in sections:
            for row in section:
                gaps = [" " * (w - _width(text)) for text, w in zip(row, widths, strict=True)]
                rest = (gap + text for gap, text in zip(gaps[1:], row[1:], strict=True))
                lines.append("  ".join([row[0] + gaps[0], *rest]).rstrip())
            lines.append(rule)
        return "\n".join([*lines, *map(_one_line, self.notes)]) + "\n"

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return html.escape(_MARKDOWN.sub(r"\\\g<0>", text), quote=False)

        sections = self._written(lambda cell: escaped(cell.text + "*" * cell.stars))
        header, *rows = (row for section in sections for row in section)
        lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
        table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"{table}\n{escaped(_one_line(' '.join(self.notes)))}\n"

    def html(self) -> str:
        (header,), *sections = self._written(lambda cell: html.escape(cell.text) + "*" * cell.stars)
        titles = "".join(f'<th scope="col">{text}</th>' for text in header)
        lines = ['<table style="border-collapse: collapse; text-align: center">']
        lines.append(f"<thead><tr>{titles}</tr></thead>")
        for section in sections:
            lines.append('<tbody style="border-top: 1px solid">')
            for label, *row in section:
                cells = "".join(f'<td style="padding: 0 0.8em">{text}</td>' for text in row)
                style = "text-align: left; font-weight: normal"
                lines.append(f'<tr><th scope="row" style="{style}">{label}</th>{cells}</tr>')
            lines.append("</tbody>")
        notes = "<br>".join(html.escape(_one_line(note)) for note in self.notes)
        footer = f'<td colspan="{len(header)}" style="text-align: left">{notes}</td>'
        lines.append(f'<tfoot style="border-top: 1px solid"><tr>{footer}</tr></tfoot>')
        return "\n".join([*lines, "</table>\n"])

    def latex(self) -> str:
        def write(cell: Cell) -> str:
            text = "".join(_LATEX.get(character, character) for character in cell.text)
            text = text.replace("-", "$-$") if cell.number else text.replace("--", "-{}-")
            return text + (f"$^{{{'*' * cell.stars}}}$" if cell.stars else "")

        count = len(self.header)
        lines = [rf"\begin{{tabular}}{{l{'c' * (count - 1)}}}", r"\hline"]
        for section in self._written(write):
            lines += [*(" & ".join(row) + r" \\" for row in section), r"\hline"]
        for note in self.notes:
            text = write(Cell(_one_line(note)))
            lines.append(rf"\multicolumn{{{count}}}{{l}}{{\footnotesize {text}}} \\")
        return "\n".join([*lines, "\\end{tabular}\n"])


def _one_line(text: str) -> str:
    text = _DIRECTION.sub("", text)
    return "".join(" " if unicodedata.category(c) in ("Cc", "Zl", "Zp") else c for c in text)


def _width(text: str) -> int:
    """Return the number of terminal cells that the text takes."""
    shown = (c for c in text if not unicodedata.combining(c))
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in shown)
