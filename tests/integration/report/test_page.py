# SPDX-License-Identifier: MIT
"""The page of `report --format html`, as a user meets it in Chromium."""
import collections
import os
import random
import re
import shutil
import types

import pytest
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.select import Select

from harness import perfdata, stacks
from harness.browser import chromium
from harness.puppet import PAGE
from harness.sampling import recording, samples
from harness.site import NOBODY, PreloadSite, as_user, needs_root, temporary_site
from harness.stock import SOURCE, require, require_perf

HOSTILE = "</script><!--<img src=x onerror=\"alert('é')\">;&amp;\n"
SHOWN = HOSTILE.replace("\n", r"\x0a")
ROW_HEIGHT = 18
PIXEL = """
    const canvas = document.getElementById("flames"), copy = document.createElement("canvas");
    const context = copy.getContext("2d");
    context.drawImage(canvas, -canvas.width * arguments[0], -arguments[1]);
    return [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
"""


@pytest.fixture(scope="module")
def chromium_session():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(chromium_session):
    yield chromium_session
    chromium_session.assert_no_errors()


def number(text):
    return int(text.replace(",", "") or 0)


def count_in(text):
    return number(re.search(r"([\d,]+) samples?", text)[1])


def report(site, path, *options, **settings):
    page = site.work / "page.html"
    site.ctl("report", "-i", path, "-o", page, *options, **settings)
    return page


def inject(site, path, name):
    site.ctl("inject", "-i", path, "-o", site.root / name)
    return site.root / name


def load_tier(puppet, name, tier):
    address = puppet("map", PAGE)
    assert puppet("load_statistics", name, address, puppet("make_loop", address), tier,
                  *[0] * 8) == 0
    return address


def load_lines(puppet, name, file, line):
    address = puppet("map", PAGE)
    puppet("line", str(file), 0, line, 0)
    assert puppet("load_code", name, address, puppet("make_loop", address), 0, 0, 0, 0) == 0
    return address


@pytest.fixture(scope="module")
def story():
    """One process runs work() in two tiers, and compiles a third in vain. Then another runs."""
    require_perf()
    with temporary_site() as site:
        site.start_daemon()
        first, second = site.client(), site.client()
        quick, odd = load_tier(first, "work", "quick"), second.loop(HOSTILE)
        with recording(site, [first, second], "-k", "mono", "-F", 999) as path:
            first("run_loop", quick, 60)
            best = load_tier(first, "work", "best")
            load_tier(first, "work", "unused")
            first("run_loop", best, 180)
            second("run_loop", odd, 120)
        base = inject(site, path, "story.data")
        addresses = collections.Counter(address for _, address, _ in samples(site, base))
        pids = collections.Counter(pid for pid, _, _ in samples(site, base))

        with recording(site, [first, second], "-k", "mono", "-F", 999) as path:
            first("run_loop", best, 50)
            second("run_loop", odd, 250)

        def at(start):
            return [addresses[start + offset] for offset in (0, 3, 5)]

        yield types.SimpleNamespace(
            site=site, path=base, page=report(site, base).rename(site.root / "story.html"),
            later=inject(site, path, "later.data"), total=addresses.total(), quick=at(quick),
            best=at(best), odd=sum(at(odd)), work=sum(at(quick) + at(best)), pids=pids,
            second=second.pid)


def test_names_stay_text(story, browser):
    browser.open(story.page)
    browser.mouse_to("#flames", 0.1, 1.5 * ROW_HEIGHT).click().perform()

    assert browser.text("#panel h2") == browser.text("#status b") == SHOWN
    assert count_in(browser.text("#status")) == story.odd
    assert browser.driver.execute_script("return document.images.length") == 0
    assert HOSTILE[:12] not in story.page.read_text()


@pytest.mark.plain
def test_the_page_may_load_nothing(story, browser):
    browser.open(story.page)
    refused = browser.driver.execute_async_script("""
        document.addEventListener("securitypolicyviolation", it => arguments[0](it.blockedURI));
        new Image().src = "beside.png";
    """)

    assert refused == "file" and browser.driver.get_log("browser")


def test_a_frame_leads_to_its_versions_and_their_instructions(story, browser):
    browser.open(story.page)
    browser.mouse_to("#flames", 0.8, 1.5 * ROW_HEIGHT).click().perform()

    def instructions():
        return [(number(row[0]), row[3].split()[0]) for row in browser.table("Instructions")
                if len(row) == 4]

    assert count_in(browser.text("#status")) == story.work
    assert [(row[5], number(row[0]), row[4]) for row in browser.table("Versions")] == [
        ("quick", sum(story.quick), "6 B"), ("best", sum(story.best), "6 B"), ("unused", 0, "6 B")]
    assert instructions() == list(zip(story.best, ["dec", "jnz", "ret"]))
    assert "loop of 5 bytes" in browser.text(".code")

    browser.press("d", *[Keys.TAB] * 5, Keys.UP, Keys.ENTER)
    assert instructions() == list(zip(story.quick, ["dec", "jnz", "ret"]))


@pytest.mark.plain
def test_a_range_tells_warm_up_from_the_rest(story, browser):
    browser.open(story.page)
    assert browser.text("#timeline") == "2 compiles, and up to 24 B of live code"
    browser.mouse_to("#flames", 0.8, 1.5 * ROW_HEIGHT).click().perform()
    overall = browser.driver.execute_script(PIXEL, 0.9, 1.5 * ROW_HEIGHT)
    compiled = float(browser.table("Versions")[1][2].split()[0])

    browser.find("#until").send_keys(Keys.CONTROL, "a", Keys.NULL, f"{compiled - 0.002:.3f}\n")
    quick, best, _ = (number(row[0]) for row in browser.table("Versions"))
    assert sum(story.quick) - 5 <= quick <= sum(story.quick) and best == 0
    assert browser.driver.execute_script(PIXEL, 0.9, 1.5 * ROW_HEIGHT) != overall

    before = count_in(browser.text("#selected"))
    browser.find("#all-time").click()
    browser.find("#from").send_keys(Keys.CONTROL, "a", Keys.NULL, f"{compiled - 0.002:.3f}\n")
    assert before + count_in(browser.text("#selected")) == story.total


@pytest.mark.plain
def test_mouse_and_keys_select_the_same_range(story, browser):
    def selected():
        return [float(browser.find(end).get_property("value")) for end in ("#from", "#until")]

    browser.open(story.page)
    _, end = selected()
    half = pytest.approx([end / 4, end * 3 / 4], abs=end / 50)

    browser.mouse_to("#timeline", 0.25, 40).click_and_hold().perform()
    browser.mouse_to("#timeline", 0.75, 40).release().perform()
    assert selected() == half and count_in(browser.text("#selected")) < story.total

    browser.press("t", Keys.ESCAPE)
    assert count_in(browser.text("#selected")) == story.total
    browser.press(Keys.RIGHT * 5, Keys.SHIFT + Keys.LEFT * 5)
    assert selected() == half


@pytest.mark.plain
def test_search_and_the_choice_of_process_and_thread(story, browser):
    browser.open(story.page)
    browser.press("/", "/^WORK$/")
    assert browser.text("#matches") == "0.0% match"
    browser.find("#search").send_keys(Keys.CONTROL, "a", Keys.NULL, "/^w.rk$/", Keys.ENTER)
    assert float(browser.text("#matches").split("%")[0]) == pytest.approx(
        100 * story.work / story.total, abs=0.051)
    assert browser.text("#status b") == "work"

    Select(browser.find("#thread")).select_by_index(2)
    assert count_in(browser.text("#selected")) == story.pids[story.second]
    Select(browser.find("#process")).select_by_value(str(story.second))
    assert count_in(browser.text("#selected")) == story.pids[story.second]
    assert browser.text("#matches") == "0.0% match"
    assert browser.text("#timeline") == "0 compiles, and up to 6 B of live code"


def test_a_base_colours_by_change(story, browser):
    browser.open(report(story.site, story.later, "--base", story.path))
    grown, shrunk = (browser.driver.execute_script(PIXEL, x, ROW_HEIGHT + 1) for x in (0.5, 0.95))
    assert grown[0] > grown[2] + 40 and shrunk[2] > shrunk[0] + 40

    browser.mouse_to("#flames", 0.95, 1.5 * ROW_HEIGHT).click().perform()
    assert count_in(browser.text("#status").partition("Base:")[2]) == story.work
    lost = story.work - count_in(browser.text("#status"))
    assert f"−{lost / 0.999:.3g} ms" in browser.text("#status")

    browser.find("#base-widths").click()
    browser.mouse_to("#flames", 0.5, 1.5 * ROW_HEIGHT).click().perform()
    assert browser.text("#status b") == "work"


@pytest.mark.parametrize("dark", [False, True])
@pytest.mark.plain
def test_a_narrow_window_in_either_theme(story, browser, dark):
    browser.open(story.page, width=360, height=640, dark=dark)
    browser.press("g", Keys.DOWN)
    background = browser.find("body").value_of_css_property("background-color")
    controls = browser.driver.find_elements("css selector", "#overview :is(input, select, button)")

    assert (int(re.search(r"\d+", background)[0]) < 128) == dark
    assert browser.find("html").get_property("scrollWidth") <= 360
    assert all(it.accessible_name for it in controls if it.is_displayed())
    assert len(browser.table("Versions")) == 3


@needs_root
def test_source_is_read_with_the_rights_of_the_process_and_of_the_history(site, daemon, browser):
    require_perf()
    text = "".join(f"  line\t{line} </script>\r\n" for line in range(1, 100))
    for name, mode in ("open", 0o644), ("secret", 0o640), ("roots", 0o600):
        (site.root / name).write_text(text)
        (site.root / name).chmod(mode)
    os.mkfifo(site.root / "fifo")
    with (site.root / "huge").open("w") as huge:
        huge.truncate(1 << 30)

    user, root = site.client(wrapper=as_user(NOBODY)), site.client()
    loops = [(user, load_lines(user, f"in_{name}", name, 50))
             for name in ("open", "secret", "fifo", "huge")]
    loops.append((root, load_lines(root, "in_roots", site.root / "roots", 50)))
    with recording(site, [user, root], "-k", "mono") as path:
        for puppet, address in loops:
            puppet("run_loop", address, 20)
    injected = inject(site, path, "named.data")

    def source(name):
        browser.driver.execute_script("document.getElementById('back')?.click()")
        browser.find(f"#panel button[title^=in_{name}]").click()
        return (browser.text("h3.lines").partition(" (")[2][:-1],
                [row[3] for row in browser.table("Source lines") if row[3]])

    near = [f"line\t{line} </script>" for line in range(47, 54)]
    browser.open(report(site, injected))
    assert source("open") == ("--source adds its text", [])

    for given in path, injected:
        browser.open(report(site, given, "--source"))
        assert source("open") == source("roots") == ("", near)
        assert source("secret") == ("Permission denied", [])
        assert source("fifo") == ("not a regular file", [])
        assert source("huge") == ("File too large", [])

    # Its owner could have written any user into it.
    for file in injected.with_suffix(".data.jit").iterdir():
        shutil.chown(file, NOBODY)
    browser.open(report(site, injected, "--source"))
    assert source("open") == ("", near) and source("roots") == ("Permission denied", [])

    # So could the owner of a capture, and that root has injected it makes it no more true.
    for file in site.state.glob(f"**/*{root.pid}*/*"):
        shutil.chown(file, NOBODY)
    browser.open(report(site, inject(site, path, "forged.data"), "--source"))
    assert source("open") == ("", near) and source("roots")[1] == []


@stacks.needs_unwinder
@pytest.mark.plain
def test_a_jvms_graph_agrees_with_perf(browser):
    require("java")
    program = SOURCE / "tests/programs/Inlined.java"
    with temporary_site(PreloadSite) as site:
        site.install_adapters()
        site.run("javac", "-d", site.work, program)
        stacks.record(site, "--", "java", "-XX:CompileCommand=quiet",
                      "-XX:CompileCommand=dontinline,Inlined::work", "Inlined")
        chains = [stack.names for stack in stacks.read_stacks(site)]
        browser.open(report(site, site.work / "perf.data", "--source", cwd=program.parent))

    def having(*names):
        """The samples with these frames in a row."""
        return sum("\n".join(names) in "\n".join(chain) for chain in chains)

    def frame():
        return browser.text("#status b"), count_in(browser.text("#status"))

    calls = ["Inlined.work(long, int)", "Inlined.step(long)", "Inlined.mix(long)"]
    assert count_in(browser.text("#selected")) == len(chains)
    browser.press("/", "Inlined.work", Keys.ENTER)
    browser.find("#graph").send_keys(Keys.ENTER)
    for depth in 1, 2, 3:
        assert frame() == (calls[depth - 1], having(*calls[:depth]))
        browser.press(*[Keys.DOWN] * (depth < 3))

    assert "inlined" in browser.text("#status")
    assert browser.table("Inlined into")[0][6].startswith("Inlined.work")
    assert browser.text("[aria-label='Source lines'] .hottest").endswith("// mix")
    assert "imul" in browser.text("[aria-label=Instructions]")

    browser.find("#panel .controls :nth-child(3)").click()
    browser.press(Keys.DOWN)
    assert browser.find("#inverted").is_selected() and frame() == (calls[2], having(calls[2]))

    browser.press(Keys.ESCAPE, "i", Keys.DOWN)
    assert frame()[0] == calls[2]
    browser.press(Keys.DOWN)
    assert frame()[0] == calls[1]
    assert frame()[1] == pytest.approx(sum(chain[-2:] == calls[1:] for chain in chains), rel=0.05)


@pytest.mark.plain
def test_too_many_stacks_are_thinned_without_bias(site, daemon, browser):
    require_perf()
    puppet = site.client()
    common, rare = puppet.loop("common"), puppet.function("rare", PAGE)
    with recording(site, [puppet], "-k", "mono", "-g", "-c", 1_000_000) as path:
        puppet("run_loop", common, 20)

    # Half of the samples have one short stack, and the others a deep one that is theirs alone.
    data, seeded = perfdata.Recording.parse(path.read_bytes()), random.Random(1)
    model = [raw for raw in data.records if perfdata.kind_of(raw) == perfdata.SAMPLE][-1]
    data.records = [raw for raw in data.records if perfdata.kind_of(raw) != perfdata.SAMPLE]
    user, deep = 2**64 - 512, perfdata.words(*[rare + 1] * 500)
    for index in range(10_000):
        chain = perfdata.words(common) if index % 2 else deep + perfdata.words(
            *seeded.choices(range(rare + 1, rare + PAGE), k=2))
        body = chain[:8] + model[16:32] + perfdata.words(len(chain) // 8 + 1, user) + chain
        data.records.append(perfdata.record(perfdata.SAMPLE, body, misc=2))
    path.write_bytes(bytes(data))
    browser.open(report(site, path))

    kept = count_in(browser.text("#selected"))
    assert 5000 < kept < 10_000 and f"{kept:,} of the samples" in browser.text("#notes")
    assert count_in(browser.text("#facts")) == 10_000
    assert [float(row[0][:-1]) for row in browser.table("Hottest methods")] == pytest.approx(
        [50, 50], abs=1.5)
