"""Files: reading tables, writing results, and saving models.

`reading` has `read_table`, whose steps are in the `tables` folder. `writing` writes CSV and JSON.
`saving` has `save` and `load`; it uses `codec` for the JSON and `archive` for the zip file.
`atomic` replaces a file only when the new one is complete.
"""
