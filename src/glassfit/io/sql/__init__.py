"""A fitted model as one SQL query. Start with `sql_export.py`.

A model's `Equation` is rewritten in the operations that every engine has (`portable_arithmetic`),
and then as sqlglot expressions (`translation`). `column_reading` codes the table's columns,
`query_steps` arranges intermediate values in subqueries, and `engines` holds what differs.
"""
