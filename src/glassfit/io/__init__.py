"""Files: tables in, tables out, and saved models."""
