"""Reads a YAML file into a graph of stages, and checks all of it before anything runs."""
