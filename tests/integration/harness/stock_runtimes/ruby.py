# SPDX-License-Identifier: MIT
from .row import STOCK, Conda, Runtime, command

RUNTIME = Runtime(
    "ruby", "Ruby",
    # Debian builds it without a JIT.
    builds=[Conda("ruby=3.3", "ruby"), Conda("ruby=4.0", "ruby")],
    version=lambda: command("ruby", "--version"),
    in_make_test=False, advice="as by --yjit",
    idle=lambda: command("ruby", "--yjit", "-e", "puts; $stdout.flush; $stdin.read"),
    hot=lambda: command("ruby", "--yjit", STOCK / "hot.rb"),
    hot_name=r"\[JIT\] (Object#hot|hot@)",
    killed=lambda: command("ruby", "--yjit-call-threshold=1", "-e",
                           "def last = [1].size; last; Process.kill(:KILL, $$)"),
    last_name=r"\[JIT\] (Object#last|last@)")
