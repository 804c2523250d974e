"""The command line.

`main.py` lists the commands, and each command has a file named after it. The file for `summary` is
`summary_command.py`, because no two modules share a name. The other files are shared:

- `flags.py`: the arguments and flags that several commands take.
- `row_flags.py`, `response_flags.py`, `report_flags.py`, `explanation_flags.py`,
  `effect_options.py`, `kept_columns.py`: the flags of a few related commands, and what they do.
- `console.py`: progress, remarks, warnings and errors, all on standard error.
- `inputs.py`, `outputs.py`: reading a table, and writing results.
- `read_ahead.py`, `overwriting.py`: refusing an oversized table, or an output that is an input.
- `training_data.py`, `training_folder.py`: choosing the columns, the target and the task of a fit.
- `streaming.py`, `explanation_output.py`: predicting and explaining one chunk of rows at a time.
- `demo_houses.py`: the table that `demo` writes.

NumPy, pandas and the models are imported inside functions, so that `--help` answers at once.
"""
