"""Tables that are read one partition at a time: a Dask frame or a folder of Parquet files."""
