"""A frame becomes coded rows: column types, the schema, row notes, formulas and partitions."""
