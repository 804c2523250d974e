"""The steps by which `read_table` turns a file into typed columns."""
