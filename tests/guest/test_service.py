# SPDX-License-Identifier: MIT
"""The packages under systemd. The tests share one guest, and run in this order."""
import re
import shlex

import pytest

from harness import guide
from harness.flood import ACCEPTED
from harness.puppet import PAGE
from machine import FILES
from service import LUA_JIT, PERL_JIT, Client, Load, Process, as_uid

ALICE, BOB = 1002, 1003
CAP_PERFMON, CAP_BPF = 38, 39
CONFIGURATION = "/etc/jitdumpd.conf"
METRICS = "/var/lib/prometheus/node-exporter"


def test_installing_starts_a_confined_daemon(guest, service):
    assert service.show("SubState") == "running" and service.show("StatusText")
    assert service.status()["problems"] == []

    pid = service.pid()
    status = dict(re.findall(r"(\w+):\t(.*)", guest.run(f"cat /proc/{pid}/status")))
    for name in "CapPrm", "CapEff", "CapBnd", "CapAmb":
        assert int(status[name], 16) == 1 << CAP_BPF | 1 << CAP_PERFMON, name
    assert guest.run(f"ps -o user=,group= {pid}").split() == ["jitdump", "jitdump"]

    verdict = guest.run("systemd-analyze security jitdumpd")
    assert float(re.search(r"exposure level for jitdumpd.service: ([\d.]+)", verdict)[1]) <= 2.0


def test_host_tracking_lists_every_jit_and_nothing_else(guest, service, early_jit):
    tracker = service.status()["tracker"]
    assert tracker["active"] and tracker["mode"] == "host", tracker

    ordinary = Process(guest, ALICE, "perl -e '$| = 1; print qq(1\\n); <STDIN>'")
    late_jit = Process(guest, BOB, LUA_JIT)
    ordinary.await_lines(1)
    late_jit.await_lines(1)

    assert {capture["pid"] for capture in service.captures()} == {early_jit.pid, late_jit.pid}
    for jit in early_jit, late_jit:
        spans = re.findall(r"^(\w+)-(\w+) ..x. 0+ 00:00 0 *$",
                           guest.run(f"cat /proc/{jit.pid}/maps"), re.MULTILINE)
        assert spans and [(int(start, 16), int(end, 16) - int(start, 16)) for start, end in spans] \
            == [(int(region["address"], 16), region["size"])
                for region in service.capture(jit.pid)["regions"]]

    late_jit.finish()
    assert service.capture(late_jit.pid)["state"] == "exited"


def test_unmapping_ends_names(guest, service):
    client = Client(guest, ALICE)
    client.load("f", PAGE // 16 + 3)
    client.flush()
    assert client(f"unmap {client.memory} {PAGE}") == 0
    assert service.capture(client.pid)["functions"] == 3
    client.finish()


MAYMOVE_FIXED, RWX, PRIVATE_FIXED, MMAP = 3, 7, 0x12, 9


@pytest.mark.parametrize("call, succeeds", [
    ("map {page} {code}", True),
    ("remap {data} {page} {page} {flags} {code}", True),
    ("remap {code} {page} {page} {flags} {data}", True),
    ("remap {page} {page} {page} {flags} {code}", False),
    ("unmap {code} 4611686018427387904", False),
    (f"syscall {MMAP} {{code}} {{page}} {RWX} {PRIVATE_FIXED} 0 0", False),
])
def test_the_outcome_of_a_call_is_read_off_this_kernel(guest, service, call, succeeds):
    client = Client(guest, ALICE)
    client.load("f", 1)
    order = call.format(code=client.memory, data=client.memory + PAGE, page=PAGE,
                        flags=MAYMOVE_FIXED)
    assert (client(order) != -1) == succeeds
    capture = service.capture(client.pid)
    assert (capture["functions"], capture["unknown"]) == (not succeeds, 0)
    client.finish()


def check_shares(guest, recording):
    report = guest.run(f"perf report -i {recording} --stdio --quiet --sort symbol")
    ones, threes = (re.findall(rf"([\d.]+)% +\[\.\] {name}\b", report)
                    for name in ("one_quarter", "three_quarters"))
    one, three = sum(map(float, ones)), sum(map(float, threes))

    assert len(ones) == len(threes) == 5 and one + three > 50, report
    # Time that the host takes from an emulated CPU counts towards a turn, but gives no samples.
    assert one / (one + three) == pytest.approx(0.25, abs=0.12), report


def last_dump(service):
    return service.dump(service.captures()[-1])


def test_stock_perf_names_functions_from_a_tsc_dump(guest, service):
    status = service.status()
    assert status["clock"] == "tsc" and status["counter"]["perf_converts"], status

    guest.run(f"cd /root; perf record -F 500 -o raw.data -- {FILES}/shared-address; "
              "perf inject --jit -i raw.data -o stock.data")
    assert last_dump(service).flags == 1
    check_shares(guest, "/root/stock.data")


def test_jitdumpctl_record_uses_the_tsc(guest, service):
    guest.run(f"cd /root; jitdumpctl record -F 500 -o ours.data -- {FILES}/shared-address")
    assert last_dump(service).flags == 1
    check_shares(guest, "/root/ours.data")


def test_a_user_reads_their_own_capture_and_no_other(guest, service):
    client = Client(guest, ALICE)
    names = client.load("f", 10)
    client.flush()

    capture = service.capture(client.pid, ALICE)
    assert capture["functions"] == 10 and service.dump(capture).names == names
    assert re.search(rf"r-xp .* {capture['dump']}", guest.run(f"cat /proc/{client.pid}/maps"))
    assert guest.succeeds(f"{as_uid(ALICE)} cat {capture['dump']}")
    assert not guest.succeeds(f"{as_uid(BOB)} cat {capture['dump']}")
    assert client.pid not in [capture["pid"] for capture in service.captures(BOB)]
    client.finish()


def test_reload_and_the_journal_fields(guest, service):
    pid = service.pid()
    guest.run(f"cp {CONFIGURATION} /root/saved")
    try:
        guest.run(f"printf 'track = host\\nmax-capture-size = 1M\\n' >{CONFIGURATION}; "
                  "systemctl reload jitdumpd")
        guest.wait_until(lambda: service.status()["disk"]["max_capture_size"] == 1 << 20)

        guest.run(f"echo 'max-use = plenty' >>{CONFIGURATION}; systemctl reload jitdumpd")
        assert "plenty" in service.await_message(f"{CONFIGURATION}:3")["MESSAGE"]
        assert service.status()["disk"]["max_capture_size"] == 1 << 20

        client = Client(guest, ALICE)
        assert client(f"load too_large {client('map 2097152')} 2097152") == 0
        entry = guest.wait_until(lambda: service.journal(f"JITDUMP_PID={client.pid}"))[-1]
        assert entry["JITDUMP_UID"] == str(ALICE)
        assert entry["JITDUMP_CAPTURE"] == service.capture(client.pid)["id"]
        client.finish()
    finally:
        guest.run(f"cp /root/saved {CONFIGURATION}; systemctl reload jitdumpd")
    guest.wait_until(lambda: service.status()["disk"]["max_capture_size"] > 1 << 20)
    assert service.pid() == pid


def test_the_timer_writes_metrics(guest, service):
    guest.run(f"install -d -o nobody {METRICS}; systemctl restart jitdumpd-metrics.timer")
    guest.wait_until(lambda: guest.succeeds(f"test -e {METRICS}/jitdump.prom"))
    metrics = guest.run(f"{as_uid(BOB)} cat {METRICS}/jitdump.prom").splitlines()
    assert "jitdump_tracker_active 1" in metrics and "jitdump_tsc_convertible 1" in metrics
    guest.run("systemctl stop jitdumpd-metrics.timer")


@pytest.mark.parametrize("disturbance, results", [
    ("systemctl restart jitdumpd", []),
    (f"dpkg -i {FILES}/*.deb", []),
    ("systemctl kill --signal KILL jitdumpd", ["signal"]),
], ids=["restart", "upgrade", "kill"])
def test_nothing_is_lost_under_load(guest, service, disturbance, results):
    def await_records():
        before = service.status()["records_stored"]
        guest.wait_until(lambda: service.status()["records_stored"] > before + 100)

    def connection():
        return guest.run(f"readlink /proc/{load.pid}/fd/* | grep ^socket:")

    load = Load(guest, ALICE)
    await_records()
    pid, first_connection, failures = service.pid(), connection(), service.failures()
    guest.run(disturbance)
    service.await_successor(pid)
    await_records()
    assert connection() == first_connection, "the store did not keep it"
    assert service.failures() == failures + results
    load.finish()

    capture = service.capture(load.pid)
    assert (capture["lost"], capture["lost_unknown"]) == (0, False)
    assert set(load.outcomes()) == {ACCEPTED}
    load.check(service.dump(capture))


def test_a_hung_daemon_is_replaced_and_finds_the_records_of_a_dead_process(guest, service):
    client = Client(guest, ALICE)
    names = client.load("before", 10)
    client.flush()

    pid = service.pid()
    guest.run(f"kill -STOP {pid}")
    names += client.load("unread", 100)
    client.finish()
    service.await_successor(pid)
    guest.wait_until(lambda: service.failures()[-1:] == ["watchdog"])

    capture = service.capture(client.pid)
    assert (capture["state"], capture["lost"], capture["lost_unknown"]) == ("exited", 0, False)
    assert service.dump(capture).names == names


def test_a_followed_dump_outlives_the_daemon_and_its_process(guest, service):
    (adapter,) = guest.run("ls /usr/lib/*/jitdump/libjitdump-preload.so").split()
    runtime = Process(guest, ALICE, f"env LD_PRELOAD={adapter} {PERL_JIT}")
    guest.run(f"echo before >{runtime.home}/in")
    runtime.await_lines(1)
    assert service.capture(runtime.pid)["functions"] == 1

    pid = service.pid()
    guest.run(f"kill -STOP {pid}; echo unread >{runtime.home}/in")
    runtime.await_lines(2)
    runtime.finish()
    guest.run(f"kill -KILL {pid}")
    service.await_successor(pid)

    capture = service.capture(runtime.pid)
    assert (capture["lost"], capture["lost_unknown"]) == (0, False)
    assert service.dump(capture).names == ["before", "unread"]


def test_a_unit_is_captured_with_the_printed_environment(guest, service):
    script = "/tmp/perl-jit"
    guest.run(f"echo {shlex.quote(f'echo in_a_unit | {PERL_JIT}')} >{script}; "
              "jitdumpctl run --print-env >/etc/jitdump.env")
    guest.run("systemd-run --wait --unit app -p EnvironmentFile=/etc/jitdump.env "
              f"-p DynamicUser=yes -p BindReadOnlyPaths={script} -p WorkingDirectory=/tmp "
              f"sh {script}")

    capture = service.capture(service.captures()[-1]["id"])
    assert capture["cgroup"].endswith("/app.service") and capture["uid"] != 0
    assert service.dump(capture).names == ["in_a_unit"]


def test_the_guide_for_a_fleet(guest, service):
    for step in guide.steps("Run it on a fleet"):
        step.check(guest.run(f"exec 2>&1; {step.command}"))
    guest.run("systemctl disable --now jitdumpd-metrics.timer")


def test_the_store_lets_go_of_clients_that_left(guest, service):
    guest.wait_until(lambda: service.show("NFileDescriptorStore") == "0")


def test_captures_outlive_a_reboot(guest, service):
    finished, running = Client(guest, ALICE), Client(guest, BOB)
    names = {}
    for client in finished, running:
        loaded = client.load(f"of{client.pid}_", 10)
        client.flush()
        names[service.capture(client.pid)["id"]] = loaded, client.memory
    finished.finish()

    boot = guest.run("cat /proc/sys/kernel/random/boot_id")
    guest.reboot()
    assert guest.run("cat /proc/sys/kernel/random/boot_id") != boot
    assert service.show("SubState") == "running"

    for name, (loaded, memory) in names.items():
        capture = service.capture(name)
        assert capture["state"] == "exited" and service.dump(capture).names == loaded
        assert loaded[1] in guest.run(f"jitdumpctl lookup {name} {memory + 16:#x}")
