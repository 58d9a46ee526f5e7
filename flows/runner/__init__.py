"""One run of a pipeline: its graph, attempts, reuse, isolation, Dask and policy tests."""
