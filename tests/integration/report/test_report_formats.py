# SPDX-License-Identifier: MIT
"""Each format, through its real reader, with names that look like its syntax."""
import re
import stat
from xml.etree import ElementTree

import pytest

from harness.puppet import PAGE
from harness.reports import (FLAMEGRAPH, KERNEL, USER, folded, jit_leaves, made_up, made_up_sample,
                             pprof, pprof_stacks)
from harness.sampling import recording, samples
from harness.site import temporary_site

SVG = "{http://www.w3.org/2000/svg}"
# As the runtime gives each, as it is shown, and as a folded stack has it if that differs.
NAMES = [
    ("</script><!--&amp;]]>", "</script><!--&amp;]]>", r"</script><!--&amp\x3b]]>"),
    ("a;b", "a;b", r"a\x3bb"),
    ("\"it's\"\nnext", "\"it's\"\\x0anext", None),
    ("closure 12", "closure 12", r"closure\x2012"),
    ("List<T>::at(int) é 名", "List<T>::at(int) é 名", None),
    (b"bad \xff", r"bad \xff", None),
]


@pytest.fixture(scope="module")
def odd():
    with temporary_site() as site:
        site.start_daemon()
        client = site.client()
        loops = [client.loop(name) for name, _, _ in NAMES]
        with recording(site, [client]):
            for number, address in enumerate(loops):
                client("run_loop", address, 20 + 10 * number)
        site.ctl("inject", "-o", "out")
        symbols = [symbol for _, _, symbol in samples(site, "out")]
        site.counts = {shown: symbols.count(shown) for _, shown, _ in NAMES}
        site.total = len(symbols)
        assert all(site.counts.values())
        yield site


def frames_of(text):
    """The tooltip and the rectangle of each."""
    return [(group.find(SVG + "title").text, group.find(SVG + "rect").attrib)
            for group in ElementTree.fromstring(text).iter(SVG + "g")
            if group.find(SVG + "title") is not None]


def test_text(odd):
    assert jit_leaves(odd, "out") == odd.counts
    table = odd.ctl("report", "--top", 3).stdout.split("\n\n")[1].splitlines()[2:]
    hottest = sorted(odd.counts.items(), key=lambda item: (-item[1], item[0]))[:3]
    assert [row.split(maxsplit=3) for row in table] == \
        [[*[f"{count / odd.total:.1%}"] * 2, "compiled", name] for name, count in hottest]


def test_folded(odd):
    odd.ctl("report", "-o", "stacks.folded")
    picture = odd.run("perl", FLAMEGRAPH, "--minwidth", 0, "stacks.folded")
    assert not picture.stderr
    counts = {match[1]: int(match[2].replace(",", "")) for title, _ in frames_of(picture.stdout)
              if (match := re.fullmatch(r"(.*) \(([\d,]+) samples, .*", title))}
    assert counts["all"] == odd.total
    for _, shown, escaped in NAMES:
        assert folded(odd)[escaped or shown, ] == odd.counts[shown]
        assert odd.counts[shown] in counts.values()


def test_svg(odd):
    frames = frames_of(odd.ctl("report", "--format", "svg").stdout)
    widths = {title.split("\n")[0]: (int(title.split("\n")[1].split()[0]), float(box["width"]))
              for title, box in frames}
    for name, count in odd.counts.items():
        assert widths[name] == (count, pytest.approx(1180 * count / odd.total, abs=1))


def test_pprof(odd):
    odd.ctl("report", "-o", "profile.pb.gz")
    stacks = pprof_stacks(odd, "profile.pb.gz")
    assert stacks.total() == odd.total
    assert {name: stacks[name, ] for name in odd.counts} == odd.counts
    assert re.search(r"thread: Total.*\n.*100%\): puppet", pprof(odd, "profile.pb.gz", "-tags"))


@pytest.mark.parametrize("name, start", [
    ("a.txt", b"Recording"), ("a.folded", b""), ("a.SVG", b"<svg"), ("a.html", b"<!"),
    ("a.pb.gz", b"\x1f\x8b")])
def test_a_file_is_its_owners_alone(odd, name, start):
    path = odd.work / name
    path.write_text("older")
    path.chmod(0o644)
    assert not odd.ctl("report", "-o", name, umask=0).stdout
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.read_bytes().startswith(start) and not path.read_bytes().startswith(b"older")


def test_what_xml_cannot_hold_is_escaped(site, daemon):
    client = site.client()
    address = client.loop("end \uffff")
    with recording(site, [client]):
        client("run_loop", address, 20)
    assert any(title.startswith(r"end \xef\xbf\xbf")
               for title, _ in frames_of(site.ctl("report", "--format", "svg").stdout))


def test_a_base_at_another_frequency(site, daemon):
    """A lambda's name differs from run to run."""
    for name, frequency, times in ("before", 4000, (100, 100, 20, 50)), \
                                  ("after", 2000, (100, 20, 100, 0)):
        client = site.client()
        names = f"Main$$Lambda$1/0x{client.pid:016x}.run()", "faster", "slower", "gone"
        loops = list(zip(map(client.loop, names), times))
        with recording(site, [client], "-F", frequency) as path:
            for address, milliseconds in filter(all, loops):
                client("run_loop", address, milliseconds)
        site.ctl("inject", "-i", path, "-o", name)

    compare = "report", "-i", "after", "--base", "before", "--format"
    rows = {stack: (int(before), int(after)) for stack, before, after in
            (line.rsplit(" ", 2) for line in site.ctl(*compare, "folded").stdout.splitlines())}
    assert rows["gone"] == (jit_leaves(site, "before")["gone"], 0)
    assert all(rows["Main$$Lambda.run()"])

    frames = {title.split("\n")[0]: (float(re.search(r"(\S+) against", title)[1]), box["fill"])
              for title, box in frames_of(site.ctl(*compare, "svg").stdout)}
    for name in "faster", "slower", "Main$$Lambda.run()":
        assert frames[name][0] == pytest.approx(rows[name][1] - rows[name][0] / 2, abs=0.6)
    assert frames["slower"][1].startswith("#ff") and frames["faster"][1].endswith("ff")


def test_what_is_gone_counts_below_a_frame_too_narrow_to_draw(site):
    kernel, user = (KERNEL, 2 ** 63), (USER, PAGE)
    made_up(site, [(1, 0)], [made_up_sample(1, 1, *kernel, *user), made_up_sample(1, 2, *kernel)])
    (site.work / "perf.data").rename(site.work / "before")
    made_up(site, [(1, 0)], [made_up_sample(1, 1, *user), *[made_up_sample(1, 2, *kernel)] * 2000])
    assert "50.0% of that is in stacks that are gone" in \
        site.ctl("report", "--base", "before", "--format", "svg").stdout


def test_a_long_name_keeps_its_method_in_the_picture(site, daemon):
    client = site.client()
    address = client.loop("package." * 30 + "Class.method(java.lang.String)")
    with recording(site, [client]):
        client("run_loop", address, 20)
    picture = ElementTree.fromstring(site.ctl("report", "--format", "svg").stdout)
    assert any(re.fullmatch(r"(package\.)*Class\.method", text.text)
               for text in picture.iter(SVG + "text"))
