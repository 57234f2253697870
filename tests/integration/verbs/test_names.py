# SPDX-License-Identifier: MIT
"""Whatever a client calls itself or its code stays text."""
import json
import os
import shutil
import unicodedata

import pytest

from harness import wire
from harness.puppet import Puppet

# Each fits in the 15 bytes of a command's name.
NAMES = {
    "newline": (b"a\nb\r\tc", r"a\x0ab\x0d\x09c"),
    "escape": (b"\x1b[2J\x07\x7f", r"\x1b[2J\x07\x7f"),
    "c1 control": ("a\x9b2J".encode(), r"a\xc2\x9b2J"),
    "override": ("a\u202e\u2028".encode(), r"a\xe2\x80\xae\xe2\x80\xa8"),
    "bad utf-8": (b"\xff\xc0\xaf\xed\xa0\x80\xe2", r"\xff\xc0\xaf\xed\xa0\x80\xe2"),
    "syntax": (b'") %s%n\\"}', '") %s%n\\"}'),
    "good utf-8": ("é函数".encode(), "é函数"),
}
each_name = pytest.mark.parametrize("raw, shown", NAMES.values(), ids=NAMES.keys())


def text_lines(output):
    lines = output.decode().removesuffix("\n").split("\n")
    assert not [c for c in "".join(lines) if unicodedata.category(c) in ("Cc", "Cf", "Zl", "Zp")]
    return lines


def ctl_lines(site, *arguments, locale="C.UTF-8"):
    return text_lines(site.ctl(*arguments, text=False, env={"LC_ALL": locale}).stdout)


@each_name
def test_function_and_file_names_in_the_dump(site, daemon, raw, shown):
    with wire.Connection(site.socket) as client:
        client.greet()
        client.send_record(wire.load(raw, 0x1000, b"code", wire.lines((0, raw, 7))))
        client.send_record(wire.load(b"nul\0" + raw, 0x2000, b"code"))
        assert client.flush() == (0, 2, 0)

    first, second = site.dump(os.getpid()).loads
    assert (first.name, first.lines[0], first.code) == (shown, (0x1000, shown, 7), b"code")
    assert (second.name, second.code) == (r"nul\x00" + shown, b"code")


@each_name
@pytest.mark.parametrize("key", ["runtime", "command"])
def test_process_names_in_tables_and_json(site, daemon, key, raw, shown):
    program = site.program("puppet")
    if key == "command":
        program = shutil.copy(program, program.with_name(os.fsdecode(raw)))
    client = Puppet.start(site, site.spawn(program))
    assert client("open", raw if key == "runtime" else "", 0, 10_000) == 0
    client.function("f")
    client.flush()

    for verb in ["list"], ["info", client.pid]:
        assert any(shown in line for line in ctl_lines(site, *verb))
        reply = json.loads("".join(ctl_lines(site, *verb, "--json")))
        assert shown in (reply[0] if verb == ["list"] else reply)[key]
    for locale in "C", "C.UTF-8":
        assert len(ctl_lines(site, "list", locale=locale)) == 2


@each_name
def test_paths_in_logs_errors_and_status(site, raw, shown):
    name = os.fsdecode(raw)
    daemon = site.start_daemon("--track", "off", "--socket", site.root / name / "socket")
    path = f"{site.root}/{shown}/socket"

    log = text_lines(daemon.log_path.read_bytes())
    assert all(line.startswith("jitdumpd: ") for line in log)
    assert any(path in line for line in log)
    assert any(path in line for line in ctl_lines(site, "status"))
    assert json.loads("".join(ctl_lines(site, "status", "--json")))["socket"] == path

    (error,) = text_lines(site.ctl("info", site.root / name / "none", status=1, text=False).stderr)
    assert shown in error
