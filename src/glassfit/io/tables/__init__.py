"""The steps by which `read_table` turns a file into typed columns, in the order that they run.

1. `formats` recognises the format from the first bytes.
2. Delimited text is read by `delimited`, with `decoding` (bytes to text), `dialect` and
   `standard_csv` (separators and quotes) and `row_index` (line numbers and cell counts). A workbook
   is read by `workbooks`, with `sheet_process` and `sheet_errors`. `parquet` and
   `statistical_files` read the formats that store their own types, and end with `stored_types`.
3. `layout` finds the header among titles and footnotes. The result is a `Grid` of `cells`.
4. `totals` leaves out rows of totals, and `names` gives each column a distinct name.
5. `column_types` chooses each column's type, and `number_columns`, `date_columns`, `durations`
   or `text_columns` converts it. `numbers` and `dates` parse single cells.

A large file goes through these steps in chunks, whose size `chunking` sets. `read_state` keeps the
chunks consistent. `read_options` holds the caller's options, and `read_limits` the size limits.
"""
