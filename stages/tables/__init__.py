"""Reads users' tables from files and databases, gives their columns types, and writes them."""
