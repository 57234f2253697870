# SPDX-License-Identifier: MIT
"""Calls the collector in argv[1] as the Intel JIT API's stub would, once for each line of JSON."""
import ctypes
import functools
import json
import mmap
import sys
from ctypes import c_char_p, c_uint, c_void_p

METHOD = [("id", c_uint), ("name", c_char_p), ("address", c_void_p), ("size", c_uint),
          ("n_lines", c_uint), ("lines", c_void_p)]
V1 = METHOD + [("class_id", c_uint), ("class_name", c_char_p), ("file", c_char_p)]
V2 = METHOD + [("class_name", c_char_p), ("file", c_char_p), ("module", c_char_p)]
UPDATE = [("address", c_void_p), ("size", c_uint), ("type", c_uint), ("format", c_char_p)]
EVENTS = {"load": (13, V1), "unload": (14, V1), "update": (15, V1), "update2": (17, UPDATE),
          "load2": (21, V2), "load3": (22, V2 + [("arch", c_uint)]), "unknown": (99, V1)}

collector = ctypes.CDLL(sys.argv[1])
assert collector.Initialize() == 1
# The library in argv[2] is a second engine, which passes events on.
second = ctypes.CDLL(sys.argv[2]) if sys.argv[2:] else None
memory = mmap.mmap(-1, mmap.PAGESIZE)
base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
print(base, flush=True)

for line in sys.stdin:
    event, offset, fill, table, fields = json.loads(line)
    number, layout = EVENTS[event]
    notify = collector.NotifyEvent
    if fields.pop("second", False):
        notify = functools.partial(second.pass_on, notify)
    fields = {key: it.encode() if isinstance(it, str) else it for key, it in fields.items()}
    ctypes.memset(base + offset, fill, fields.get("size", 0))
    entries = (c_uint * (2 * len(table)))(*sum(table, []))
    data = type("Data", (ctypes.Structure,), {"_fields_": layout})(
        address=base + offset, n_lines=len(table), lines=ctypes.addressof(entries), **fields)
    print(notify(number, ctypes.byref(data)), flush=True)
