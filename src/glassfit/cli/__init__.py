"""The command line.

`main.py` lists the commands, and each command has a file named after it. The file for `summary` is
`summary_command.py`, because no two modules share a name. The other files are shared:

- `flags.py`: the arguments and flags that several commands take.
- `console.py`: progress, remarks, warnings and errors, all on standard error.
- `inputs.py`, `outputs.py`: reading a table, and writing results.
- `training_data.py`, `training_folder.py`: choosing the columns, the target and the task of a fit.
- `streaming.py`, `explanation_output.py`: predicting and explaining one chunk of rows at a time.

NumPy, pandas and the models are imported inside functions, so that `--help` answers at once.
"""
