# SPDX-License-Identifier: MIT
"""The remedies of `doctor` that need systemd, apt or a kernel of one's own."""
import errno
import json
import shlex
import subprocess

import pytest

from service import PERL_JIT, Client, Process, as_uid

USER = 1004
CONFIGURATION = "/etc/jitdumpd.conf"
DROP_INS = "/run/systemd/system/jitdumpd.service.d"
RESTART = "systemctl daemon-reload; systemctl restart jitdumpd"
# The checks of perf are slow to emulate.
WITHOUT_PERF = "PATH=/nonexistent"
# The guest's shell is root's already.
SUDO = 'sudo() { "$@"; }; sudoedit() { $EDITOR "$@"; }'
# The guest has no network, so apt gets a repository with the files of the installed perf.
REPOSITORY = """
mkdir -p /srv/apt/tree/DEBIAN; cd /srv/apt
dpkg -s linux-perf | grep -v ^Status: >tree/DEBIAN/control
dpkg -L linux-perf | tar -c --no-recursion --ignore-failed-read -T - | tar -xC tree
dpkg-deb -Znone -b tree perf.deb
{ cat tree/DEBIAN/control; echo Filename: perf.deb; stat -c 'Size: %s' perf.deb
  echo SHA256: $(sha256sum <perf.deb | cut -c-64); } >Packages
echo 'deb [trusted=yes] file:/srv/apt ./' >/etc/apt/sources.list
apt-get update
"""


def remedies(guest, prefix=WITHOUT_PERF):
    result = guest.attempt(f"{prefix} /usr/bin/jitdumpctl doctor --json")
    assert result.stdout, result.stderr
    return {it["id"]: it["remedy"] for it in json.loads(result.stdout)["findings"] if it["remedy"]}


def apply(guest, remedy, editor="false"):
    return guest.run(f"{SUDO}; EDITOR={shlex.quote(editor)}; {remedy}")


def mend(guest, finding, **options):
    apply(guest, remedies(guest)[finding], **options)
    assert not remedies(guest).keys() & {finding, "daemon-absent", "daemon-silent"}


def override(guest, *settings):
    guest.run(f"mkdir -p {DROP_INS}; printf '%s\\n' '[Service]' {shlex.join(settings)} "
              f">{DROP_INS}/test.conf; {RESTART}")


@pytest.fixture
def configuration(guest, service):
    guest.run(f"cp {CONFIGURATION} /root/saved")
    yield
    guest.run(f"cp /root/saved {CONFIGURATION}; systemctl restart jitdumpd")


@pytest.mark.parametrize("finding, cause", [
    ("daemon-absent", "systemctl stop jitdumpd.socket jitdumpd-control.socket jitdumpd"),
    ("daemon-silent", "systemctl kill --signal STOP jitdumpd"),
    ("socket-missing", "rm /run/jitdump/socket"),
])
def test_a_daemon_out_of_reach(guest, service, finding, cause):
    guest.run(cause)
    mend(guest, finding)


def test_bpf_off(guest, configuration):
    guest.run(f"echo track=off >{CONFIGURATION}; systemctl restart jitdumpd")
    mend(guest, "bpf-off")


def test_config_wrong(guest, service, configuration):
    guest.run(f"echo 'max-age = soon' >>{CONFIGURATION}; systemctl reload jitdumpd")
    service.await_message("soon")
    mend(guest, "config-wrong", editor="sed -i /soon/d")


def test_state_capped(guest, service, configuration):
    guest.run(f"echo max-capture-size=1M >{CONFIGURATION}; systemctl restart jitdumpd")
    client = Client(guest, USER)
    # All of it stays live, so no room can be made.
    order = f"load_many f {client('map 2097152')} 32768 48"
    client(order)
    assert client("flush 60000") == -errno.EDQUOT
    guest.wait_until(lambda: "state-capped" in remedies(guest))

    log = apply(guest, remedies(guest)["state-capped"], editor="sed -i s/1M/9M/")
    assert "max-capture-size" in log
    guest.wait_until(lambda: (client(order), client("flush 60000")) == (48, 0))
    assert not remedies(guest).keys() & {"state-capped", "names-unknown"}
    client.finish()


def test_state_noexec(guest, service):
    guest.run("mount --bind -o noexec /var/lib/jitdump /var/lib/jitdump; "
              "systemctl restart jitdumpd")
    mend(guest, "state-noexec")


def test_bpf_refused(guest, service):
    override(guest, "AmbientCapabilities=")
    guest.run(f"rm -r {DROP_INS}; systemctl daemon-reload")
    mend(guest, "bpf-refused")


def test_btf_missing_names_a_kernel_that_apt_can_install(guest, service):
    override(guest, "InaccessiblePaths=/sys/kernel/btf")
    remedy = remedies(guest)["btf-missing"]
    guest.run(f"rm -r {DROP_INS}; {RESTART}")

    # Only the host has Debian's lists.
    plan = subprocess.check_output(remedy.replace("sudo apt", "apt-get --simulate --reinstall"),
                                   shell=True, text=True)
    assert "\nInst linux-image-" in plan


def test_lost_stalled(guest, service):
    client = Client(guest, USER)
    assert client("close") == 0 and client("open puppet 65536 1") == 0
    guest.wait_until(lambda: client("flush 60000") == 0)
    guest.run("systemctl kill --signal STOP jitdumpd")
    assert client(f"load_many f {client.memory} 16 2000") < 2000
    guest.run("systemctl kill --signal CONT jitdumpd")
    client("flush 60000")

    apply(guest, remedies(guest)["lost-stalled"])
    assert guest.run(f"cat /sys/fs/cgroup{service.show('ControlGroup')}/cpu.weight") == "1000"
    client.finish()


def test_lost_invalid(guest, service):
    (adapter,) = guest.run("ls /usr/lib/*/jitdump/libjitdump-preload.so").split()
    from_the_future = PERL_JIT.replace("length, $.,", "length, 1 << 62,")
    runtime = Process(guest, USER, f"env LD_PRELOAD={adapter} {from_the_future}")
    guest.run(f"echo early >{runtime.home}/in")
    runtime.await_lines(1)

    assert f"pid {runtime.pid}" in apply(guest, remedies(guest)["lost-invalid"])
    runtime.finish()


def test_perf_from_apt(guest, service):
    guest.run(f"{REPOSITORY} dpkg -r linux-perf")
    apply(guest, remedies(guest, "")["perf-missing"])

    guest.run("echo exit 2 | tee /usr/bin/perf >/usr/local/bin/perf; chmod +x /usr/local/bin/perf")
    remedy = remedies(guest, "")["perf-broken"]
    after = remedies(guest, f"{SUDO}; {{ {remedy}; }} >&2;")
    guest.run("rm /usr/local/bin/perf")
    assert not [finding for finding in after if finding.startswith("perf-")]


def test_perf_in_a_container(guest, service):
    def container(*added):
        """Docker's filter lets perf through if the container has CAP_PERFMON."""
        return "systemd-run -qP -p SystemCallErrorNumber=EPERM " + \
            f"-p CapabilityBoundingSet={shlex.quote(' '.join(f'CAP_{it}' for it in added))} " + \
            ("" if "PERFMON" in added else "-p SystemCallFilter=~perf_event_open")

    _, _, option, capability, _ = remedies(guest, container())["perf-refused"].split()
    assert option == "--cap-add"
    remedy = remedies(guest, container(capability))["perf-paranoid"]
    assert remedies(guest, as_uid(USER))["perf-paranoid"] == remedy

    apply(guest, remedy)
    for prefix in container(capability), as_uid(USER):
        assert not remedies(guest, prefix).keys() & {"perf-refused", "perf-paranoid"}
