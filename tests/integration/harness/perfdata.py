# SPDX-License-Identifier: MIT
"""Takes perf's recordings apart and builds them, to make those that need special hardware."""
import dataclasses
import struct

HEADER = struct.Struct("<8s8Q32s")
MMAP2, SAMPLE, ATTR, AUXTRACE, FEATURE, COMPRESSED, COMPRESSED2 = 10, 9, 64, 71, 80, 81, 83
FEATURE_BUILD_ID, FEATURE_HOSTNAME, FEATURE_AUXTRACE = 2, 3, 18


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def record(kind, body, misc=0):
    return struct.pack("<I2H", kind, misc, 8 + len(body)) + body


def trace(payload):
    return record(AUXTRACE, words(len(payload), 0, 0, 0, 0)) + payload


def kind_of(raw):
    return struct.unpack_from("<I", raw)[0]


def compressed2(raw):
    """The newer record for the content of an older one."""
    return record(COMPRESSED2, words(len(raw) - 8) + raw[8:] + bytes(-len(raw) % 8))


@dataclasses.dataclass
class Recording:
    """One in file mode. `front` is all that comes before the records."""
    front: bytes
    records: list
    features: dict

    @classmethod
    def parse(cls, data):
        *_, start, size, _, _, bits = HEADER.unpack_from(data)
        records, at = [], start
        while at < start + size:
            kind, _, length = struct.unpack_from("<I2H", data, at)
            if kind == AUXTRACE:
                length += struct.unpack_from("<Q", data, at + 8)[0]
            records.append(data[at:at + length])
            at += length

        numbers = [n for n in range(256) if int.from_bytes(bits, "little") >> n & 1]
        table = struct.iter_unpack("<2Q", data[at:at + 16 * len(numbers)])
        return cls(data[:start], records,
                   {n: data[offset:offset + size] for n, (offset, size) in zip(numbers, table)})

    @classmethod
    def of_events(cls, attrs, records, features):
        """The events get the ids from 1 on."""
        ids = words(*range(1, len(attrs) + 1))
        table = b"".join(attr + words(HEADER.size + 8 * i, 8) for i, attr in enumerate(attrs))
        header = HEADER.pack(b"PERFILE2", HEADER.size, len(attrs[0]) + 16, HEADER.size + len(ids),
                             len(table), 0, 0, 0, 0, b"")
        return cls(header + ids + table, records, features)

    def trace_index(self):
        entries, at = [], len(self.front)
        for raw in self.records:
            if kind_of(raw) == AUXTRACE:
                entries.append(words(at, 48))
            at += len(raw)
        return words(len(entries)) + b"".join(entries)

    def __bytes__(self):
        data = b"".join(self.records)
        table, sections = b"", b""
        first = len(self.front) + len(data) + 16 * len(self.features)
        for _, content in sorted(self.features.items()):
            table += words(first + len(sections), len(content))
            sections += content

        bits = sum(1 << number for number in self.features).to_bytes(32, "little")
        header = HEADER.pack(*HEADER.unpack_from(self.front)[:5], len(self.front), len(data), 0, 0,
                             bits)
        return header + self.front[HEADER.size:] + data + table + sections
