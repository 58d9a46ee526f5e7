import numpy as np
import pyarrow as pa
import pytest

from kenflow.flows.runner.failures import describe


def test_text_past_32_bit_offsets_is_refused_in_plain_words():
    # Zeros that nobody touches take no memory.
    text, offsets = np.zeros(2**32 + 8, np.uint8), np.array([0, 2**32 + 8], np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
    with pytest.raises(pa.ArrowException) as refusal:
        pa.Array.from_buffers(pa.large_string(), 1, buffers).cast(pa.string())
    assert describe(refusal.value).startswith("A column holds over 2 GiB of text.")
