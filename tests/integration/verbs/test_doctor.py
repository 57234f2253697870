# SPDX-License-Identifier: MIT
"""Each finding of `jitdumpctl doctor`, by causing it."""
import errno
import os
import pathlib
import re
import shlex
import shutil
import signal
import struct
import subprocess

import pytest

from harness import wire
from harness.mapper import Mapper
from harness.puppet import PAGE
from harness.sampling import hottest, sample
from harness.site import NOBODY, PLAIN_BUILD, TIMEOUT, as_user, needs_root, wait_until
from harness.stock import SOURCE, require, require_perf

pytestmark = needs_root

USER = 54321
PARANOID = pathlib.Path("/proc/sys/kernel/perf_event_paranoid")
MANUAL = (SOURCE / "docs/reference/doctor.md").read_text()


@pytest.fixture(autouse=True)
def perf():
    require_perf()


def doctor(site, *arguments, status=1, **options):
    """The findings that are not ok, by id."""
    findings = site.json("doctor", *arguments, status=status, **options)["findings"]
    assert status == any(finding["level"] == "problem" for finding in findings)
    for finding in findings:
        assert f"`{finding['id']}`" in MANUAL and finding["message"].endswith(".")
        assert (finding["remedy"] is None) == (finding["level"] == "ok")
        if finding["remedy"]:
            site.run("sh", "-nc", finding["remedy"])
    return {finding["id"]: finding for finding in findings if finding["level"] != "ok"}


def after_mounting(script):
    """A command prefix, with a mount namespace of its own."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]


def named_client(site, **options):
    client = site.client(**options)
    client.function("f")
    client.flush()
    return client


def restart_by(site, remedy):
    """Runs a remedy that ends the latest daemon and becomes its successor."""
    first, _, successor = remedy.replace("sudo ", "").rpartition(" && ")
    shell = site.spawn("sh", "-c", f"{first} && exec {successor}", stderr=subprocess.DEVNULL)
    site.daemons[-1].process.wait(TIMEOUT)
    wait_until(lambda: f'"pid": {shell.pid},' in site.start_ctl(
        "status", "--json", stderr=subprocess.DEVNULL).communicate()[0])


def test_all_is_well(site, daemon):
    client = named_client(site)
    assert doctor(site, status=0) == doctor(site, client.pid, status=0) == {}
    assert f"ok: Named functions in process {client.pid}: 1. [names]\n" in \
        site.ctl("doctor", client.pid).stdout


@pytest.mark.parametrize("words", ["0", "x", "1x", "99999999999", "1 2", "--bogus"])
def test_wrong_usage(site, words):
    assert words.split()[-1] in site.ctl("doctor", *words.split(), status=2).stderr


def test_no_daemon_is_a_problem_only_if_one_is_expected(site):
    bare = "mount -t tmpfs none /run; unset JITDUMP_CONTROL"
    unit = "mkdir -p /run/systemd/system; touch /run/systemd/system/jitdumpd.service"
    remedy = doctor(site)["daemon-absent"]["remedy"]
    assert doctor(site, status=0, wrapper=after_mounting(f"mount -t tmpfs none /run; {remedy}")) \
        == {}
    assert re.search(r"problem: No daemon .* \[daemon-absent\]\n +run: sudo systemctl start",
                     site.ctl("doctor", status=1, wrapper=after_mounting(f"{bare}; {unit}")).stdout)


def test_daemon_silent(site, daemon):
    with daemon.paused():
        assert doctor(site).keys() == {"daemon-silent"}


def test_daemon_unreachable(site, daemon):
    site.control.parent.chmod(0o700)
    assert "Permission denied" in \
        doctor(site, wrapper=as_user(USER))["daemon-unreachable"]["message"]


def test_socket_missing(site, daemon):
    site.socket.unlink()
    findings = doctor(site)
    assert findings.keys() == {"socket-missing"}
    restart_by(site, findings["socket-missing"]["remedy"])
    assert doctor(site, status=0) == {}


def test_socket_elsewhere_and_its_remedy(site):
    site.start_daemon("--socket", site.root / "it's $here")
    remedy = doctor(site)["socket-elsewhere"]["remedy"]
    assert doctor(site, status=0, wrapper=["sh", "-c", f'{remedy}; exec "$@"', "sh"]) == {}


def test_bpf_off_and_its_remedy(site):
    config = site.root / "jitdumpd.conf"
    config.write_text("max-age = 1d\ntrack=off\n")
    site.start_daemon("--config", config)
    restart_by(site, doctor(site, status=0)["bpf-off"]["remedy"])
    assert doctor(site, status=0) == {}


def test_the_services_remedy_edits_its_configuration(site):
    config = site.root / "jitdumpd.conf"
    config.write_text("max-age = 1d\ntrack=off\n")
    # Under another name, it is not taken for one that was started by hand.
    alias = site.root / "service"
    renamed = ["sh", "-c", f'ln -s "$0" {alias} && exec {alias} "$@"']
    daemon = site.start_daemon("--config", config, wrapper=renamed)
    edit = doctor(site, status=0)["bpf-off"]["remedy"].split(" && ")[0].removeprefix("sudo ")
    site.run("sh", "-c", f"{edit.rpartition(' ')[0]} {config}")
    assert config.read_text() == "max-age = 1d\ntrack = clients\n"
    daemon.stop()
    site.start_daemon("--config", config)
    assert doctor(site, status=0) == {}


def test_bpf_refused(site):
    site.start_daemon(wrapper=[site.program("refuse-tracing")])
    finding = doctor(site, status=0)["bpf-refused"]
    assert "CAP_BPF" in finding["message"]
    restart_by(site, finding["remedy"])
    assert doctor(site, status=0) == {}


def test_a_users_own_daemon_is_given_the_capabilities(site):
    site.root.chmod(0o777)
    site.start_daemon(wrapper=as_user(USER))
    wrapper = [*as_user(USER), "env", "PATH=/nonexistent"]
    restart_by(site, doctor(site, wrapper=wrapper)["bpf-refused"]["remedy"].replace("sudo -E ", ""))
    assert doctor(site, status=0) == {}
    assert os.stat(f"/proc/{site.json('status')['pid']}").st_uid == USER


def test_a_private_daemon_does_not_warn_of_bpf(site):
    site.program("jitdumpd")
    shutil.copytree(PLAIN_BUILD / "lib/jitdump", site.root / "lib/jitdump")
    assert site.ctl("run", "--", "true", wrapper=[site.program("refuse-tracing")]).stderr == ""


def test_config_wrong(site):
    config = site.root / "my jitdumpd.conf"
    config.write_text("max-age = 1d\n")
    daemon = site.start_daemon("--config", config)
    config.write_text("max-age = soon\n")
    os.kill(daemon.pid, signal.SIGHUP)
    wait_until(lambda: site.json("status")["problems"])
    site.run("sh", "-c", doctor(site)["config-wrong"]["remedy"], env={"EDITOR": "tee"}, input="")
    wait_until(lambda: not site.json("status")["problems"])
    assert doctor(site, status=0) == {}


def test_btf_missing(site):
    site.start_daemon(wrapper=after_mounting("mount -t tmpfs none /sys/kernel/btf"))
    assert doctor(site, status=0).keys() == {"btf-missing"}


def test_tsc_against_perf(site):
    site.start_daemon("--clock", "tsc")
    named_client(site)
    if site.json("status")["counter"]["perf_converts"]:
        assert doctor(site, status=0) == {}
    else:
        assert doctor(site).keys() == {"clock-unconvertible", "dump-unconvertible"}


def test_clock_unsteady(site):
    hidden = after_mounting("mount -t tmpfs none /sys/devices/system/clocksource")
    site.start_daemon("--clock", "tsc", wrapper=[*hidden, site.program("refuse-tracing")])
    restart_by(site, doctor(site)["clock-unsteady"]["remedy"])
    assert doctor(site, status=0) == {}


@pytest.mark.parametrize("script, finding, status", [
    (None, "perf-missing", 1),
    ("exit 2", "perf-broken", 1),
    ("{perf} \"$@\" | {sed} '/ libelf:/s/on /OFF/'", "perf-without-jit", 1),
    ("echo perf version 5.10.226", "perf-old", 0),
])
def test_perf_program(site, daemon, script, finding, status):
    if script:
        script = script.format(perf=shutil.which("perf"), sed=shutil.which("sed"))
        (site.root / "perf").write_text(f"#!/bin/sh\n{script}\n")
        (site.root / "perf").chmod(0o755)
    env = {"PATH": str(site.root)}
    findings = doctor(site, env=env, status=status)
    assert findings.keys() == {finding}
    if script:
        # Debian's is installed already. The guest's tests run apt.
        remedy = f'sudo() {{ :; }}; {findings[finding]["remedy"]}; exec "$@"'
        assert doctor(site, env=env, status=0, wrapper=["/bin/sh", "-c", remedy, "sh"]) == {}


def test_perf_refused(site, daemon):
    assert doctor(site, wrapper=[site.program("refuse-tracing")]).keys() == {"perf-refused"}


def test_perf_paranoid(site, daemon):
    (site.root / "three").write_text("3\n")
    wrapper = [*after_mounting(f"mount --bind three {PARANOID}"), *as_user(USER),
               site.program("refuse-tracing")]
    assert doctor(site, wrapper=wrapper).keys() == {"perf-paranoid"}


def test_kernel_frames_and_the_remedy(site, daemon):
    site.root.chmod(0o777)
    record = [*as_user(USER), "perf", "record", "-g", "-o", "plain.data", "true"]
    if PARANOID.read_text() != "2\n" or site.spawn(*record).wait() == 0:
        pytest.skip("this kernel does not refuse -g alone")
    remedy = doctor(site, wrapper=as_user(USER), status=0)["perf-kernel-frames"]["remedy"]
    site.ctl(*remedy.replace("COMMAND", "true").split()[1:], wrapper=as_user(USER),
             env={"JITDUMP_STATE_DIR": str(site.root / "own")})


def test_noexec_leaves_the_marker_unmapped(site):
    site.state.mkdir()
    site.start_daemon(wrapper=after_mounting(f"mount --bind -o noexec {site.state} {site.state}"))
    client = named_client(site)
    findings = doctor(site)
    assert findings.keys() == {"state-noexec", "marker-missing"}
    assert findings["marker-missing"]["pid"] == client.pid

    inside = ["nsenter", "--mount", f"--target={site.daemons[0].pid}"]
    site.run(*inside, "sh", "-c",
             findings["state-noexec"]["remedy"].split(" && ")[0].removeprefix("sudo "))
    assert doctor(site, named_client(site).pid, status=0) == {}


def test_inject_needs_no_marker(site):
    site.state.mkdir()
    site.start_daemon(wrapper=after_mounting(f"mount --bind -o noexec {site.state} {site.state}"))
    client = site.client()
    sample(site, [(client, client.loop("loop"))])
    words = doctor(site)["marker-missing"]["remedy"].split()
    site.ctl(*words[1:])
    assert hottest(site, words[-1]) == {client.pid: "loop"}


def test_full_disk(site):
    site.state.mkdir()
    daemon = site.start_daemon(
        "--max-use", "1G", wrapper=after_mounting(f"mount -t tmpfs -o size=1M none {site.state}"))
    inside = ["nsenter", "--mount", f"--target={daemon.pid}"]
    client = named_client(site, wrapper=inside)
    address = client("map", 4 * PAGE)
    site.run(*inside, "cp", "/dev/zero", site.state / "ballast", status=1)
    client("load", "g", address, 4 * PAGE)
    assert client("flush", 60_000) == -errno.ENOSPC
    findings = doctor(site, wrapper=inside)
    assert findings.keys() >= {"state-full", "lost-disk"}

    usage = site.run(*inside, "sh", "-c", findings["state-full"]["remedy"].removeprefix("sudo "))
    assert usage.stdout.endswith(f"\t{site.state}\n")
    site.run(*inside, "rm", site.state / "ballast")
    client.exit()
    named_client(site, wrapper=inside)
    assert doctor(site, status=0, wrapper=inside) == {}


def test_state_unwritable(site):
    site.root.chmod(0o777)
    site.start_daemon(wrapper=as_user(USER))
    site.state.chmod(0o555)
    site.client()
    site.run("sh", "-c", doctor(site)["state-unwritable"]["remedy"].replace("sudo ", ""))
    named_client(site)
    assert "state-unwritable" not in doctor(site, status=0)


def test_another_users_daemon_is_not_restarted_as_root(site):
    site.root.chmod(0o777)
    site.start_daemon("--track", "off", wrapper=as_user(USER))
    assert f"&& sudo -u '#{USER}' /" in doctor(site, status=0)["bpf-off"]["remedy"]


def test_state_unreadable(site, daemon):
    site.state.chmod(0o700)
    wrapper = [*as_user(USER), "env", "PATH=/nonexistent"]
    site.run("sh", "-c",
             doctor(site, wrapper=wrapper)["state-unreadable"]["remedy"].replace("sudo ", ""))
    assert doctor(site, wrapper=wrapper).keys() == {"perf-missing"}


def test_state_elsewhere(site, daemon):
    env = {"JITDUMP_STATE_DIR": str(site.root)}
    remedy = doctor(site, env=env)["state-elsewhere"]["remedy"]
    assert doctor(site, status=0, env=env, wrapper=["sh", "-c", f'{remedy}; exec "$@"', "sh"]) == {}


def test_cap(site):
    site.start_daemon("--max-capture-size", "64K")
    client = site.client()
    for _ in range(2):
        address = client("map", 40_000)
        client("load", "f", address, 40_000)
        client("flush", 60_000)
    findings = doctor(site)
    assert findings.keys() >= {"state-capped", "lost-cap", "names-unknown"}

    restart_by(site, findings["state-capped"]["remedy"].replace("LIMIT=SIZE",
                                                                "max-capture-size=1M"))
    wait_until(lambda: client("load", "f", address, 40_000) == 0)
    client("flush", 60_000)
    assert doctor(site).keys() == {"lost-cap"}


def test_names_stale(site, daemon):
    client = named_client(site)
    daemon.kill()
    site.start_daemon()
    assert doctor(site, client.pid).keys() == {"names-stale"}
    client.function("g")
    client.flush()
    assert doctor(site, client.pid, status=0) == {}


def test_nobody_under_run_is_told_to_start_under_run(site, daemon):
    shutil.copytree(PLAIN_BUILD / "lib/jitdump", site.root / "lib/jitdump")
    process = site.start_ctl("run", "--", "sh", "-c", "echo $$; read _")
    pid = int(process.stdout.readline())
    findings = doctor(site, pid)
    assert findings and "jitdumpctl run --" not in str(findings)
    assert "jitdumpctl run --" not in site.ctl("list").stdout
    assert "start it" not in site.ctl("attach", pid, status=1).stderr


def test_process_absent(site, daemon):
    client = named_client(site)
    client.exit()
    findings = doctor(site, client.pid)
    assert findings.keys() == {"process-absent"}
    assert "exited" in site.ctl(*findings["process-absent"]["remedy"].split()[1:]).stdout


def test_capture_missing(site, daemon):
    assert doctor(site, site.puppet().pid).keys() == {"capture-missing"}


def idle_jvm(site):
    require("java")
    site.install_adapters()
    (site.root / "Idle.java").write_text("""class Idle {
        public static void main(String[] a) throws Exception {
            System.out.println(); System.in.read(); } }""")
    java = site.spawn("java", "Idle.java")
    java.stdout.readline()
    return java


@pytest.mark.parametrize("has_daemon", [True, False])
def test_a_jvm_is_mended_in_place(site, has_daemon):
    if has_daemon:
        site.start_daemon()
    java = idle_jvm(site)
    remedy = doctor(site, java.pid)["capture-missing"]["remedy"]
    site.run("sh", "-c", remedy.replace("--duration 10", "--duration 0.01"),
             env={"PATH": f"{site.root}/bin:{site.env['PATH']}"})
    assert wait_until(lambda: [it for it in site.captures(java.pid) if it["functions"]])


def test_an_attached_jvm_is_brought_back_to_another_users_daemon(site, daemon):
    java = idle_jvm(site)
    site.ctl("attach", java.pid)
    daemon.stop()
    java.send_signal(signal.SIGSTOP)
    site.start_daemon()
    os.chown(site.socket, NOBODY, NOBODY)
    java.send_signal(signal.SIGCONT)
    site.run("sh", "-c", doctor(site, java.pid)["names-stale"]["remedy"],
             env={"PATH": f"{site.root}/bin:{site.env['PATH']}"})
    assert "names-stale" not in doctor(site, java.pid, status=0)


def test_a_jvm_under_run_that_could_not_load_the_agent(site, daemon):
    require("java")
    site.install_adapters()
    (site.root / "Idle.java").write_text("""class Idle {
        public static void main(String[] a) throws Exception {
            System.out.println(ProcessHandle.current().pid()); System.in.read(); } }""")
    agent = site.root / "lib/jitdump/libjitdump-jvm.so"
    hidden = agent.rename(site.root / "hidden")
    run = site.spawn(site.program("jitdumpctl"), "run", "--", "java", "Idle.java")
    pid = int(run.stdout.readline())
    hidden.rename(agent)

    [finding] = [it for it in doctor(site, pid).values() if it["recognized"] == "jvm"]
    assert "could not load libjitdump-jvm.so" in finding["message"]
    if site.json("status")["tracker"]["active"]:
        assert "could not load libjitdump-jvm.so" in site.capture(pid)["reason"]
        assert "could not load libjitdump-jvm.so" in site.ctl("list").stdout
    site.run("sh", "-c", finding["remedy"], env={"PATH": f"{site.root}/bin:{site.env['PATH']}"})
    assert wait_until(lambda: [it for it in site.captures(pid) if it["functions"]])
    run.communicate()
    assert run.returncode == 0


def test_rights_of_an_ordinary_user(site, daemon):
    own, other = named_client(site, wrapper=as_user(USER)), named_client(site)
    # Whether perf is open to users differs between machines, so it is kept out.
    wrapper = [*as_user(USER), "env", "PATH=/nonexistent"]
    assert doctor(site, own.pid, wrapper=wrapper).keys() == {"perf-missing", "capture-unwritable"}
    findings = doctor(site, other.pid, wrapper=wrapper)
    assert findings.keys() == {"perf-missing", "process-closed"}
    assert "[names]" in site.ctl(*findings["process-closed"]["remedy"].split()[2:]).stdout


def test_a_title_over_the_environment_tells_nothing_of_the_socket(site, daemon):
    titled = site.spawn("perl", "-e", '$0 = "worker " x 10000; $| = 1; print "\\n"; <STDIN>')
    titled.stdout.readline()
    assert b"JITDUMP_SOCKET" not in pathlib.Path(f"/proc/{titled.pid}/environ").read_bytes()
    assert doctor(site, titled.pid).keys() == {"capture-missing"}


def test_a_master_without_code_is_no_problem(site, daemon):
    site.install_adapters()
    run = site.spawn(site.program("jitdumpctl"), "run", "--", "sh", "-c",
                     "sh -c 'echo $PPID $$; read line'; true")
    master, worker = run.stdout.readline().split()
    assert doctor(site, master, status=0) == {}
    assert doctor(site, worker).keys() == {"capture-missing"}
    record = ["record", "-e", "cpu-clock", "-p", master, "--duration", "0.01"]
    assert "cannot be attached to" not in site.ctl(*record).stderr
    run.communicate()


def test_a_perf_map_needs_no_new_start(site, daemon):
    puppet = site.puppet()
    path = pathlib.Path(f"/tmp/perf-{puppet.pid}.map")
    path.write_text("1000 10 f\n")
    try:
        finding = doctor(site, puppet.pid)["capture-missing"]
    finally:
        path.unlink()
    assert finding["remedy"] == f"jitdumpctl record -p {puppet.pid} --duration 10"


def test_process_socket_elsewhere(site, daemon):
    client = site.client(env={"JITDUMP_SOCKET": str(site.root / "absent")})
    findings = doctor(site, client.pid)
    assert findings.keys() == {"capture-missing", "process-socket-elsewhere"}

    site.install_adapters()
    words = findings["process-socket-elsewhere"]["remedy"].split()[1:-1]
    named_client(site, wrapper=[site.program("jitdumpctl"), *words],
                 env={"JITDUMP_SOCKET": str(site.root / "absent")})
    [pid] = (it["pid"] for it in site.json("list") if it["functions"])
    assert doctor(site, pid, status=0) == {}


@pytest.mark.parametrize("script, findings", [
    ("mount -t tmpfs none client", {"capture-missing", "socket-invisible"}),
    ("mount -t tmpfs none state", {"state-invisible"}),
    ("mount --bind -o ro state state", {"state-read-only"}),
])
def test_mount_namespace(site, daemon, script, findings):
    client = site.client(wrapper=after_mounting(script))
    found = doctor(site, client.pid)
    assert found.keys() == findings

    # What Docker does for a volume: it binds the host's directory over whatever is there.
    [[_, _, option, volume, _]] = (shlex.split(it["remedy"]) for it in found.values()
                                   if it["remedy"].startswith("docker run"))
    assert option == "-v"
    source, target = volume.split(":")
    client = named_client(site, wrapper=after_mounting(
        f"mkdir volume; mount --bind {source} volume; {script}; mount --bind volume {target}"))
    assert doctor(site, client.pid, status=0) == {}


def test_lost_stalled(site, daemon):
    client = site.client(ring_bytes=65536, wait_ms=1)
    address = client.function("f", PAGE)
    with daemon.paused():
        n_lost = sum(client("load", "f", address, PAGE) < 0 for _ in range(50))
    client("flush", 60_000)
    finding = doctor(site, client.pid)["lost-stalled"]
    assert f"lost {n_lost} of" in finding["message"]

    site.run("sh", "-c", finding["remedy"].removeprefix("sudo "))
    assert os.getpriority(os.PRIO_PROCESS, daemon.pid) < 0
    daemon.kill()
    assert doctor(site, client.pid)["lost-stalled"]["remedy"] == "jitdumpctl run -- COMMAND"


def test_lost_unmatched(site, daemon):
    client = site.client()
    address = client.function("f")
    client("move", address + 100, address + 200)
    client("flush", 60_000)
    assert doctor(site).keys() == {"lost-unmatched"}


def test_lost_invalid(site, daemon):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.send_record(wire.record(99, 0x1000))
        client.flush()
        assert "lost-invalid" in doctor(site, os.getpid())


def test_the_log_tells_what_was_malformed(site, daemon):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.send_record(wire.load(b"f", 0x1000, b""))
        wait_until(lambda: site.capture(os.getpid())["lost"])
    remedy = doctor(site, os.getpid())["lost-invalid"]["remedy"]
    log = site.run("sh", "-c", remedy.removeprefix("sudo ")).stdout.strip()
    assert "a record with" in pathlib.Path(log).read_text()


def test_lost_interrupted(site, daemon):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.sequence += 2
        client.send_record(wire.load(b"f", 0x1000, b"code"))
        client.flush()
        assert "lost-interrupted" in doctor(site, os.getpid())


def test_lost_unknown(site, daemon):
    ring = wire.Ring(stream=7)
    with wire.Connection(site.socket, stream=7) as client:
        client.greet([ring.file.fileno()], ring_size=ring.size)
        with daemon.paused():
            ring.words[ring.HEAD // 8] = 1 << 40
            client.send(struct.pack("<I", wire.WAKE))
        client.goodbye()
    assert "lost-unknown" in doctor(site, os.getpid())


def test_memory_unnamed(site, daemon):
    mapper = Mapper(site)
    mapper.map(3)
    assert f" {3 * PAGE} bytes" in doctor(site, mapper.pid)["memory-unnamed"]["message"]
    assert doctor(site, status=0).keys() == {"memory-unnamed"}


def test_memory_partly_unnamed(site, daemon):
    client = site.client()
    client.function("f", address=client("map", 8 * PAGE, 0x10000000) + PAGE)
    client("map", 2 * PAGE, 0x20000000)
    assert f" {2 * PAGE} bytes" in doctor(site, status=0)["memory-partly-unnamed"]["message"]
