# SPDX-License-Identifier: MIT
"""A jitdump reader, independent of the product's. It insists on what perf and samply need."""
import collections
import os
import pathlib
import struct

LOAD, DEBUG_INFO, UNWINDING_INFO = 0, 2, 4
PLACEHOLDER = "[unknown]"

Load = collections.namedtuple("Load", "time address name code index lines unwinding")


def read_whole_writes(path):
    """A read may see the first pages of a write. Seeking a hole waits until the write is over."""
    data = b""
    with path.open("rb", buffering=0) as file:
        while more := file.read():
            data += more
            file.seek(0, os.SEEK_HOLE)
            file.seek(len(data))
    return data


def parse_lines(body):
    _, count = struct.unpack_from("<2Q", body)
    lines, offset = [], 16
    for _ in range(count):
        address, line, _ = struct.unpack_from("<Q2I", body, offset)
        end = body.index(0, offset + 16)
        lines.append((address, body[offset + 16:end].decode(), line))
        offset = end + 1
    assert offset == len(body)
    return lines


class Dump:
    def __init__(self, path):
        self.path = pathlib.Path(path)
        data = read_whole_writes(self.path)
        magic, version, size, self.machine, _, self.pid, _, self.flags = \
            struct.unpack_from("<6I2Q", data)
        assert (magic, version, size) == (0x4A695444, 1, 40) and self.flags in (0, 1)

        self.records = list(self.parse_records(data))
        self.loads = [load for load in self.records if load.name != PLACEHOLDER]
        assert len({load.index for load in self.records}) == len(self.records)

    def parse_records(self, data):
        offset, lines, unwinding = 40, [], None
        while offset < len(data):
            kind, size, time = struct.unpack_from("<2IQ", data, offset)
            assert 16 < size <= len(data) - offset
            body = data[offset + 16:offset + size]
            offset += size

            if kind == DEBUG_INFO:
                lines = parse_lines(body)
            elif kind == UNWINDING_INFO:
                unwinding = body
            else:
                pid, tid, vma, address, code_size, index = struct.unpack_from("<2I4Q", body)
                end = body.index(0, 40)
                assert kind == LOAD and pid == self.pid and tid != 0 and vma == address
                assert 0 < code_size == len(body) - end - 1
                yield Load(time, address, body[40:end].decode(), body[end + 1:], index, lines,
                           unwinding)
                lines, unwinding = [], None
        assert not lines and not unwinding

    @property
    def reported(self):
        """Without the loads that the daemon added."""
        return [load for load in self.loads if load.index < 1 << 48]

    @property
    def names(self):
        return [load.name for load in self.loads]

    def is_in_time_order(self):
        return all(a.time <= b.time for a, b in zip(self.records, self.records[1:]))

    def name_at(self, address):
        """As stock perf has it in the end. It knows no unloads."""
        covering = [load for load in self.records if 0 <= address - load.address < len(load.code)]
        return covering[-1].name if covering else None
