"""The conversion of a user's table to coded rows: the matrix of numbers that models see.

`conversion.py` turns any input into a pandas frame. `schema_inference.py` decides the kind of each
column (`columns.py`) from its statistics (`column_statistics.py`). The result is a `Schema`
(`schema.py`), which also codes new rows. `target.py` does the same for the target, and
`training.py` holds what a model's fit receives. `partitions/` does all this for tables too large
for memory, and `formulas/` builds design matrices from formulas.
"""
