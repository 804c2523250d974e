import hashlib
import struct

import numpy as np
import pandas as pd

import glassfit as gf


def test_saved_hashes_depend_on_no_library():
    model = gf.TreeRegressor().fit(pd.DataFrame({"a": [-0.0, np.nan]}), [3.0, 4.0])
    rows = (struct.pack("<2d", *row) for row in ((0, 3), (np.pi, 4)))
    expected = (struct.unpack("<q", hashlib.blake2b(r, digest_size=8).digest())[0] for r in rows)
    assert model._fitted.fingerprint.tolist() == sorted(expected)
