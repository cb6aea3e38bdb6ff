"""One run across a Dask cluster. Dask finds the machines, and carries the messages."""
