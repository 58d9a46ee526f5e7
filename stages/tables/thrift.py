"""Reads and writes Thrift's compact protocol, in which Parquet describes its pages and chunks."""

from collections.abc import Iterator, Sequence

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)


class Reader:
    """Walks through some bytes. It raises IndexError or ValueError where they are damaged."""

    def __init__(self, content: bytes, at: int = 0) -> None:
        self.content, self.at = content, at

    def fields(self) -> Iterator[tuple[int, int]]:
        """Yields the number and kind of a struct's fields. The caller reads or skips each."""
        content, number = self.content, 0
        while True:
            head = content[self.at]
            self.at += 1
            if not head:
                return
            number = number + (head >> 4) if head >> 4 else self.integer()
            yield number, head & 15

    def items(self) -> range:
        """Starts on a list. The caller reads each item."""
        head = self.content[self.at]
        self.at += 1
        return range(head >> 4 if head < 0xF0 else self._unsigned())

    def integer(self) -> int:
        number = self._unsigned()
        return (number >> 1) ^ -(number & 1)

    def integers(self) -> dict[int, int]:
        """Reads a struct, and returns those of its fields that are integers."""
        found = {}
        for number, kind in self.fields():
            if I16 <= kind <= I64:
                found[number] = self.integer()
            else:
                self.skip(kind)
        return found

    def binary(self) -> bytes:
        size = self._unsigned()
        self.at += size
        return self.content[self.at - size : self.at]

    def raw(self, kind: int) -> bytes:
        """Returns a field's value as it is written."""
        start = self.at
        self.skip(kind)
        return self.content[start : self.at]

    def skip(self, kind: int) -> None:
        if I16 <= kind <= I64:
            self._unsigned()
        elif kind == BINARY:
            self.binary()
        elif kind == STRUCT:
            for _, inner in self.fields():
                self.skip(inner)
        elif kind in (LIST, SET):
            inner = self.content[self.at] & 15
            for _ in self.items():
                # A boolean takes a byte in a list, and none as a field.
                self.skip(max(inner, BYTE))
        elif kind in (BYTE, DOUBLE):
            self.at += 1 if kind == BYTE else 8
        elif kind not in (TRUE, FALSE):
            raise ValueError(f"Parquet has no value of Thrift's kind {kind}")
        if self.at > len(self.content):
            raise ValueError("a value runs past the end")

    def _unsigned(self) -> int:
        content, at = self.content, self.at
        number = byte = content[at]
        if byte > 127:
            number, shift = byte & 127, 7
            while byte > 127 and shift < 70:
                at += 1
                byte = content[at]
                number |= (byte & 127) << shift
                shift += 7
        self.at = at + 1
        return number


def unsigned(number: int) -> bytes:
    written = bytearray()
    while number > 127:
        written.append(number & 127 | 128)
        number >>= 7
    written.append(number)
    return bytes(written)


def integer(number: int) -> bytes:
    return unsigned((number << 1) ^ (number >> 63))


def field(number: int, kind: int, value: bytes) -> bytes:
    """Spells the field's number out, so that fields can be joined without regard to each other."""
    return bytes((kind, 2 * number)) + value


def struct(*fields: bytes) -> bytes:
    return b"".join(fields) + b"\0"


def listed(kind: int, items: Sequence[bytes]) -> bytes:
    count = len(items)
    head = bytes([count << 4 | kind]) if count < 15 else bytes([0xF0 | kind]) + unsigned(count)
    return head + b"".join(items)
