"""Compiles the part of a program that is local to a row or a group, and runs it on batches."""
