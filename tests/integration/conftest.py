# SPDX-License-Identifier: MIT
import pytest

from harness.site import temporary_site


@pytest.fixture
def site():
    """A place for a daemon, with none running yet."""
    with temporary_site() as site:
        yield site


@pytest.fixture
def daemon(site):
    return site.start_daemon()
