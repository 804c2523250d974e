"""Tables that are held in partitions: a Dask frame or a Parquet folder."""
