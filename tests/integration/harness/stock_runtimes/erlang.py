# SPDX-License-Identifier: MIT
import functools

from ..runtimes import assemblies
from ..stock import output_of, require
from .row import RESTART, STOCK, Conda, Debian, Runtime, command


@functools.cache
def erl(*arguments):
    require("erl", "erlc")
    output_of("erlc", "-o", assemblies().name, STOCK / "hot.erl")
    return ["erl", "-noshell", "-pa", assemblies().name, *arguments]


RUNTIME = Runtime(
    "erlang", "Erlang/OTP",
    builds=[Debian(12, "erlang-base"), Conda("erlang=29", "erl erlc")],
    version=lambda: command("erl", "-noshell", "-eval",
                            "io:put_chars(erlang:system_info(otp_release)), halt()."),
    remedy=RESTART + "COMMAND",
    idle=lambda: erl("-eval", 'io:nl(), io:get_line(""), halt().'),
    hot=lambda: erl("-s", "hot", "main", "-s", "erlang", "halt"),
    hot_name=r"\$?hot:hot/2", hot_lines={"hot.erl:5", "hot.erl:6"},
    # The first command loads the modules that the second needs.
    killed=lambda: erl("-eval", """
        os:cmd("true"), code:load_file(hot), os:cmd("kill -KILL " ++ os:getpid())."""),
    last_name=r"\$?hot:hot/2")
