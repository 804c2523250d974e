"""A note about the data or the fit, which is saved with the model and shown in its summary."""

import textwrap
from dataclasses import dataclass
from html import escape

_LINE_WIDTH = 88


@dataclass(frozen=True)
class Note:
    """A paragraph of a summary. With `caution`, it is shown as a warning."""

    saved_name = "Note"

    text: str
    caution: bool = False

    def text_form(self) -> str:
        """Return the block as plain text."""
        return textwrap.fill(("Caution: " if self.caution else "") + self.text, _LINE_WIDTH)

    def html_form(self) -> str:
        """Return the block as HTML."""
        lead = "<strong>Caution:</strong> " if self.caution else ""
        return f"<p>{lead}{escape(self.text)}</p>"
