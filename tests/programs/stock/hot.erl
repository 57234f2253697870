%% SPDX-License-Identifier: MIT
-module(hot).
-export([main/0]).

hot(0, Sum) -> Sum;
hot(Rounds, Sum) -> hot(Rounds - 1, (Sum * 31 + Rounds) band 16#ffffff).

main() -> io:format("~p~n", [hot(150000000, 0)]).
