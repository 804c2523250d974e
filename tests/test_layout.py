"""Rules of the source layout that the import contracts cannot express."""

from collections import Counter
from pathlib import Path

import glassfit


def test_no_two_modules_share_a_name():
    names = Counter(path.name for path in Path(glassfit.__file__).parent.rglob("[!_]*.py"))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
