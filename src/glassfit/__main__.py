"""Run the command line as ``python -m glassfit``."""

from glassfit.cli.main import main

main()
