"""Read a report without a browser."""

import json
from html.parser import HTMLParser


class Page(HTMLParser):
    """A page's tags, links and text, and the `rows` that its reader can pick."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text, self.rows = set(), [], "", []
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        if self.cdata_elem == "script" and data.startswith("["):
            self.rows = json.loads(data)
        elif self.cdata_elem not in ("script", "style"):
            self.text += data
