# SPDX-License-Identifier: MIT
"""Makes from a stepper's log the recording that `perf record -e intel_pt//u` would have made.

The packets follow the chapter "Intel Processor Trace" of Intel's SDM, volume 3C.
"""
import collections
import struct

from .perfdata import AUXTRACE, FEATURE_AUXTRACE, MMAP2, Recording, kind_of, record, words
from .stepping import Flow

COMM, EXIT, FORK, AUX, ITRACE_START, SWITCH = 3, 4, 7, 11, 12, 14
FINISHED_ROUND, AUXTRACE_INFO, TIME_CONV = 68, 70, 79
MISC_USER, MISC_SWITCH_OUT = 2, 1 << 13
# From the build ids to the amount of memory. Later ones describe the events and their clock.
FEATURES_OF_HOST = range(2, 11)

# What makes `perf record` take the side band alone, with this at the end of each record.
SIDE_BAND_OPTIONS = ["-e", "dummy:u", "-k", "mono", "-T", "--sample-cpu", "--sample-identifier",
                     "--buildid-all"]
SAMPLE_ID = struct.Struct("<2I3Q")
SAMPLE_IP_TID_TIME_CPU_IDENTIFIER = 0x10087
TRACE_ID, TRACKING_ID = 1, 2
ATTR_FLAGS = {"disabled": 0, "exclude_kernel": 5, "exclude_hv": 6, "mmap": 8, "comm": 9, "task": 13,
              "sample_id_all": 18, "mmap2": 23, "comm_exec": 24, "context_switch": 26}
PMU = 8
CONFIG_PT, CONFIG_CYC, CONFIG_MTC, CONFIG_TSC, CONFIG_NORETCOMP, CONFIG_BRANCH = (
    1 << bit for bit in (0, 1, 9, 10, 11, 13))
CONFIG_MTC_PERIOD = 0xf << 14

PSB, PSBEND, MODE_64_BIT, TSC = b"\x02\x82" * 8, b"\x02\x23", b"\x99\x01", b"\x19"
TIP, TIP_PGE, TIP_PGD, FUP = 0b01101, 0b10001, 0b00001, 0b11101
RETURN_STACK_DEPTH = 64
# perf asks for a PSB after this many bytes.
PSB_PERIOD = 16384
TIME_SLICE_STEPS = 5000

# perf's clock is made up, as 0.375 ns a tick, so that only the recording's conversion leads to it.
TIME_SHIFT, TIME_MULT, TIME_ZERO = 10, 384, 7 * 10**12

Event = collections.namedtuple("Event", "time kind misc body pid thread cpu")
Mapping = collections.namedtuple("Mapping", "time start end offset path")
MAPPING = struct.Struct("<2I3Q24x2I")


def perf_time(tsc):
    return TIME_ZERO + (tsc * TIME_MULT >> TIME_SHIFT)


def events_of(recording):
    """The kernel's records about tasks and mappings."""
    for raw in recording.records:
        if kind_of(raw) in (COMM, EXIT, FORK, MMAP2):
            pid, thread, time, cpu, _ = SAMPLE_ID.unpack(raw[-SAMPLE_ID.size:])
            yield Event(time, *struct.unpack_from("<IH", raw), raw[8:-SAMPLE_ID.size], pid, thread,
                        cpu)


def mapping_of(event, pid):
    """None unless the event maps something into that process."""
    if event.kind != MMAP2:
        return None
    owner, _, start, size, offset, _, _ = MAPPING.unpack_from(event.body)
    path = event.body[MAPPING.size:].partition(b"\0")[0].decode()
    return Mapping(event.time, start, start + size, offset, path) if owner == pid else None


def event_of(mapping, pid):
    path = mapping.path.encode()
    body = MAPPING.pack(pid, pid, mapping.start, mapping.end - mapping.start, mapping.offset, 5, 2)
    body += path + bytes(8 - len(path) % 8)
    return Event(mapping.time, MMAP2, MISC_USER, body, pid, pid, 0)


class Packets:
    """Those of one time slice. It begins with a PSB, and so needs nothing from an earlier one."""

    def __init__(self, tsc):
        self.data = bytearray()
        self.outcomes = 1
        self.synchronize(tsc)

    def flush(self):
        """The outcomes of branches wait behind a stop bit, until a short TNT is full or due."""
        if self.outcomes > 1:
            self.data.append(self.outcomes << 1)
            self.outcomes = 1

    def add(self, packet):
        self.flush()
        self.data += packet

    def add_outcome(self, taken):
        self.outcomes = self.outcomes << 1 | taken
        if self.outcomes >> 6:
            self.flush()

    def add_address(self, header, address):
        """Without the upper bytes that it shares with the last."""
        changed = (address ^ self.last_address).bit_length()
        ip_bytes = 1 if changed <= 16 else 2 if changed <= 32 else 3
        self.add(bytes([header | ip_bytes << 5]) + address.to_bytes(8, "little")[:2 * ip_bytes])
        self.last_address = address

    def add_time(self, tsc):
        self.add(TSC + (tsc % 2**56).to_bytes(7, "little"))

    def synchronize(self, tsc, address=None):
        """The address is given if tracing is enabled."""
        self.add(PSB)
        self.next_psb = len(self.data) + PSB_PERIOD
        self.last_address = 0
        self.returns = collections.deque(maxlen=RETURN_STACK_DEPTH)
        self.add_time(tsc)
        if address:
            self.add(MODE_64_BIT)
            self.add_address(FUP, address)
        self.add(PSBEND)

    def enter_user_mode(self, tsc, address):
        self.add_time(tsc)
        self.add(MODE_64_BIT)
        self.add_address(TIP_PGE, address)

    def leave_user_mode(self, interrupted_at=None):
        if interrupted_at:
            self.add_address(FUP, interrupted_at)
        self.add(bytes([TIP_PGD]))

    def add_step(self, step):
        flow = step.instruction.flow
        if flow == Flow.CONDITIONAL:
            self.add_outcome(step.to != step.end)
        elif flow == Flow.RETURN and self.returns and self.returns.pop() == step.to:
            self.add_outcome(True)
        elif flow in (Flow.RETURN, Flow.INDIRECT_JUMP, Flow.INDIRECT_CALL):
            self.add_address(TIP, step.to)
        elif flow == Flow.KERNEL:
            self.leave_user_mode()

        # A call of the next instruction only fetches its address, and does not count.
        if flow == Flow.INDIRECT_CALL or (flow == Flow.CALL and step.to != step.end):
            self.returns.append(step.end)


def time_slices(executed):
    """The thread is preempted now and then, and at the end of each stretch."""
    steps = []
    for step in executed:
        if steps and (len(steps) == TIME_SLICE_STEPS or step.stretch != steps[0].stretch):
            yield steps
            steps = []
        steps.append(step)
    yield steps


def encode(steps, time_period):
    """Returns a time slice's packets, and for each step the TSC that they last told."""
    packets, told = Packets(steps[0].tsc - 100), []
    position, branches = None, 0

    for step in steps:
        makes_packet = step.instruction.flow not in (Flow.NEXT, Flow.JUMP, Flow.CALL)
        branches += makes_packet
        if step.address != position:
            if position:
                packets.leave_user_mode(position)
            packets.enter_user_mode(tsc := step.tsc, step.address)
        elif len(packets.data) >= packets.next_psb:
            packets.synchronize(tsc := step.tsc, step.address)
        elif makes_packet and branches % time_period == 0:
            packets.add_time(tsc := step.tsc)
        packets.add_step(step)
        told.append(tsc)
        position = None if step.instruction.flow == Flow.KERNEL else step.to

    if position:
        packets.leave_user_mode(position)
    return bytes(packets.data), told


def attr(pmu, config, *flags):
    bits = sum(1 << ATTR_FLAGS[flag]
               for flag in ("disabled", "exclude_kernel", "exclude_hv", "sample_id_all", *flags))
    return (struct.pack("<2I", pmu, 128)
            + words(config, 1, SAMPLE_IP_TID_TIME_CPU_IDENTIFIER, 0, bits)).ljust(128, b"\0")


class Trace:
    """It tells the time at every `time_period`th branch that makes a packet.

    Per CPU, the thread changes between two processors with each time slice. `times` has, for each
    step, what a decoder can know of its time.
    """

    def __init__(self, log, side_band, time_period=1, per_cpu=True):
        self.log, self.per_cpu = log, per_cpu
        self.features = {number: content for number, content in side_band.features.items()
                         if number in FEATURES_OF_HOST}
        # What perf made up itself has no time, and gets none. The TSC of time 0 may come out
        # negative, which a decoder takes for the far future, and then decodes all with no mappings.
        self.side_band = [event._replace(time=event.time and perf_time(log.tsc_at(event.time)))
                          for event in events_of(side_band)]
        self.times, self.events = [], []
        self.offsets = collections.Counter()

        for number, steps in enumerate(time_slices(log.executed)):
            data, told = encode(steps, time_period)
            self.times += map(perf_time, told)
            self.add_time_slice(steps, data, number % 2 if per_cpu else 0)

    def add_time_slice(self, steps, data, cpu):
        pid, thread, offset = self.log.pid, steps[0].thread, self.offsets[cpu]
        begin, end = perf_time(steps[0].tsc - 200), perf_time(steps[-1].tsc + 200)

        def add(time, kind, body=b"", misc=0):
            self.events.append(Event(time, kind, misc, body, pid, thread, cpu))

        if offset == 0:
            add(begin, ITRACE_START, struct.pack("<2I", pid, thread))
        if self.per_cpu:
            add(begin, SWITCH)
            add(end, SWITCH, misc=MISC_SWITCH_OUT)
        data += bytes(-len(data) % 8)
        add(end, AUX, words(offset, len(data), 0))
        add(end, AUXTRACE, words(len(data), offset, steps[-1].tsc)
            + struct.pack("<4i", cpu, thread, cpu if self.per_cpu else -1, 0) + data)
        self.offsets[cpu] += len(data)

    def preamble(self):
        intel_pt, switch_events_of_task, snapshot, nonturbo_ratio, filter_length = 1, 2, 0, 0, 0
        conversion = TIME_SHIFT, TIME_MULT, TIME_ZERO
        return [
            record(TIME_CONV, words(*conversion, 0, 0, True)),
            record(AUXTRACE_INFO, words(
                intel_pt, PMU, *conversion, True, CONFIG_TSC, CONFIG_NORETCOMP,
                switch_events_of_task if self.per_cpu else 0, snapshot, self.per_cpu, CONFIG_MTC,
                CONFIG_MTC_PERIOD, 0, 0, CONFIG_CYC, nonturbo_ratio, filter_length, 0)),
        ]

    def write(self, path, side_band=None):
        records = self.preamble()
        for event in sorted((side_band or self.side_band) + self.events, key=lambda e: e.time):
            if event.kind == AUXTRACE:
                records += [record(AUXTRACE, event.body[:40]) + event.body[40:],
                            record(FINISHED_ROUND, b"")]
            else:
                owner = TRACE_ID if event.kind in (AUX, ITRACE_START) else TRACKING_ID
                sample_id = SAMPLE_ID.pack(event.pid, event.thread, event.time, event.cpu, owner)
                records.append(record(event.kind, event.body + sample_id, event.misc))

        software, dummy = 1, 9
        tracking = ["mmap", "mmap2", "comm", "comm_exec", "task"]
        if self.per_cpu:
            tracking.append("context_switch")
        recording = Recording.of_events(
            [attr(PMU, CONFIG_PT | CONFIG_TSC | CONFIG_BRANCH), attr(software, dummy, *tracking)],
            records, dict(self.features))
        recording.features[FEATURE_AUXTRACE] = recording.trace_index()
        path.write_bytes(bytes(recording))
        return path
