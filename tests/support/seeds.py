"""Deals the seeds of random cases among the configurations that a test tries.

A new case is likelier to find a fault than an old one under another configuration, so each
configuration gets seeds of its own.
"""

import os

PROGRAMS = int(os.environ.get("KENFLOW_TEST_PROGRAMS", "2000"))
"""The scale of the tests on random programs. Each configuration takes a fraction of it."""


def dealt(configurations, each, first=0):
    """Returns, for every configuration, a range of `each` seeds that no other one has.

    The seeds of a range are consecutive. A generator picks its family of programs by the seed's
    remainder, so every configuration meets every family.
    """
    return {
        configuration: range(first + turn * each, first + (turn + 1) * each)
        for turn, configuration in enumerate(configurations)
    }
