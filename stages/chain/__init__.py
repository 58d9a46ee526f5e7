"""Holds the five steps that take a batch of candidates through the kernels, which is one round.

A candidate is a guess at the truth of each subjective atom. Every step traces what it observed.
"""
