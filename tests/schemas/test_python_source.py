"""Python source is parsed although a finaliser parses some too."""

import ast
import gc

from kenflow.schemas.python_source import parse_python


def test_no_collection_interrupts_a_parse():
    def parse_deeper(_phase, _counts):
        ast.parse("1")

    source, threshold = b"x = [1, 2]\n" * 100, gc.get_threshold()
    gc.callbacks.append(parse_deeper)
    gc.set_threshold(50)
    try:
        assert len(parse_python(source).body) == 100
    finally:
        gc.callbacks.remove(parse_deeper)
        gc.set_threshold(*threshold)
    assert gc.isenabled()
