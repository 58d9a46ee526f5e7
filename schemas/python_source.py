"""Parses Python source safely beside other threads."""

import ast
import gc


def parse_python(source: bytes) -> ast.Module:
    """Python 3.11 raises SystemError if a collection lets another parse begin during this one."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return ast.parse(source)
    finally:
        if was_enabled:
            gc.enable()
