"""Plots, terminal text and the HTML report.

- `html_report.py`: `report`. Its sentences are in `templates/report.html`, and its example rows are
  chosen in `report_examples.py`.
- `terminal.py`: one row's explanation as text.
- `figures.py`: the colours and helpers that all plots share. The other files each draw one kind of
  plot, and are imported only when a `plot` method is called.
"""
