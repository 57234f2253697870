# SPDX-License-Identifier: MIT
"""What stock perf makes of a dump, with no help from jitdumpctl."""
import pytest

from harness.site import BUILD, UserSite, temporary_site
from harness.stock import Perf


@pytest.fixture(scope="module")
def perf():
    with temporary_site(UserSite) as site, site.private_daemon() as env:
        perf = Perf(site)
        perf.record_and_inject(BUILD / "tests/shared-address",
                               env={**env, "JITDUMP_USE_ARCH_TIMESTAMP": "0"})
        yield perf


def test_functions_at_one_address_get_their_shares(perf):
    shares = perf.report("symbol")
    ours = shares["one_quarter"] + shares["three_quarters"]

    assert ours > 85
    assert shares["one_quarter"] / ours == pytest.approx(0.25, abs=0.05)


@pytest.mark.parametrize("name, own, other", [
    ("one_quarter", "0x1111", "0x3333"),
    ("three_quarters", "0x3333", "0x1111"),
])
def test_annotate_shows_each_function_its_own_bytes(perf, name, own, other):
    listing = perf.run("annotate", "--stdio", name)

    assert own in listing and other not in listing
