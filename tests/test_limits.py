import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest


def names_the_limit(message, part):
    """Whether the message has this part whole: "10" in "x10" or in "10,000" does not count."""
    return re.search(rf"(?<![\w,]){re.escape(part)}(?!,?\d)", message) is not None


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap needs Linux")
def test_input_past_each_limit_is_refused_under_a_memory_cap(tmp_path):
    # Each thread of a pool reserves memory, which would make the cap depend on the cores.
    one_thread = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"], "1")
    script = [sys.executable, "-P", Path(__file__).with_name("oversized.py")]
    run = subprocess.run(script, cwd=tmp_path, env=os.environ | one_thread, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    outcomes = json.loads(run.stdout)
    assert outcomes.pop("the cap itself")[1].startswith("MemoryError")
    wrong = {
        name: outcome
        for name, (part, outcome) in outcomes.items()
        if not (outcome.startswith("GlassfitError") and names_the_limit(outcome, part))
    }
    assert outcomes
    assert wrong == {}
