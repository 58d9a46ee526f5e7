"""Holds the kernels of the row engine, which decide a batch of rows under one compiled policy."""
