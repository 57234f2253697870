# SPDX-License-Identifier: MIT
from .row import STOCK, Conda, Debian, Runtime, command

RUNTIME = Runtime(
    "pcre2", "PCRE2",
    builds=[Conda("pcre2=10.31", "pcre2test"), Debian(12, "pcre2-utils"),
            Conda("pcre2=10.47", "pcre2test")],
    version=lambda: command("sh", "-c", "pcre2test -version | cut -d ' ' -f 3"),
    idle=None,
    hot=lambda: command("pcre2test", "-q", STOCK / "hot.pcre2"), hot_name=r"PCRE2: \(a\|b\)\*c")
