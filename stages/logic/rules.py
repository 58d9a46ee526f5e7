"""A program that has been read and checked."""

from .grounder import Grounder as Rules

__all__ = ["Rules"]
