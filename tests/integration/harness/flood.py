# SPDX-License-Identifier: MIT
"""Drives tests/programs/flood.c, and holds a dump against its ledger."""
import collections

ACCEPTED = 1


class Flood:
    def __init__(self, site, threads, loads, pause_us=0, wait_ms=0):
        self.path = site.root / f"ledger-{len(site.processes)}"
        self.loads = loads
        self.process = site.spawn(site.program("flood"), self.path, threads, loads, pause_us,
                                  wait_ms)
        self.pid = self.process.pid

    def await_sent(self):
        assert self.process.stdout.readline() == "sent\n"

    def finish(self):
        self.process.communicate(timeout=120)
        return self.process.returncode

    def ledger(self):
        return self.path.read_bytes() if self.path.exists() else b""

    def outcomes(self):
        """How many calls were ACCEPTED, and how many failed with each errno value."""
        return collections.Counter(self.ledger().replace(b"\0", b""))

    def check(self, dump, in_flight=0):
        """Each accepted load is there once and right. So may be calls that never returned."""
        ledger = self.ledger()
        stored = bytearray(len(ledger))
        for load in dump.loads:
            thread, number = map(int, load.name.split("."))
            assert load.code == bytes([(number + thread) % 251]) * (1 + (number * 7 + thread) % 256)
            place = thread * self.loads + number
            assert not stored[place] and ledger[place] in (0, ACCEPTED), load.name
            stored[place] = 1
        unreturned = sum(ledger[i] == 0 for i, flag in enumerate(stored) if flag)
        assert len(dump.loads) - unreturned == ledger.count(ACCEPTED)
        assert unreturned <= in_flight
        assert dump.is_in_time_order()
