# SPDX-License-Identifier: MIT
import pathlib
import signal

import pytest

from harness.site import temporary_site
from harness.stock_runtimes import RUNTIMES

MARKS_BY_PATH = {
    # These spend their time in stock runtimes, adapters and viewers, which no sanitizer watches.
    "plain": ("runtimes/", "stacks/test_java_stacks.py", "stacks/test_runtime_stacks.py",
              "profile/test_live_map.py", "profile/test_hotspot.py", "profile/test_samply.py"),
    # A sanitizer changes how threads race, and how much memory a process takes.
    "twice": ("library/", "server/test_bad_clients.py"),
}


def pytest_addoption(parser):
    parser.addoption("--runtime", choices=list(RUNTIMES), help="run only the tests of this one")


def pytest_configure():
    """Started with `&` or nohup, we ignore signals that the tests send to our children."""
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
        if signal.getsignal(number) == signal.SIG_IGN:
            # Unlike ignoring it, a handler is not inherited.
            signal.signal(number, lambda *_: None)


def pytest_itemcollected(item):
    path = str(item.path.relative_to(pathlib.Path(__file__).parent))
    for mark, paths in MARKS_BY_PATH.items():
        if path.startswith(paths):
            item.add_marker(mark)


def pytest_collection_modifyitems(config, items):
    chosen = config.getoption("runtime")

    def is_wanted(item):
        names = [mark.args[0] for mark in item.iter_markers("runtime")]
        if chosen:
            return chosen in names
        return not item.get_closest_marker("matrix") and \
            all(RUNTIMES[name].in_make_test for name in names)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture
def site():
    """A place for a daemon, with none running yet."""
    with temporary_site() as site:
        yield site


@pytest.fixture
def daemon(site):
    return site.start_daemon()
