# SPDX-License-Identifier: MIT
import pytest

from harness.site import temporary_site
from harness.stock_runtimes import RUNTIMES


def pytest_addoption(parser):
    parser.addoption("--runtime", choices=list(RUNTIMES), help="run only the tests of this one")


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
