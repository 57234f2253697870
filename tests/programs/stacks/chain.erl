%% SPDX-License-Identifier: MIT
%% Short functions that call each other, for so many milliseconds of CPU time. None of them is left
%% by a tail call.
-module(chain).
-export([main/1, leaf/2]).

main([Mode, Time]) -> erlang:halt(repeat(Mode, used() + list_to_integer(atom_to_list(Time)))).

used() -> element(1, statistics(runtime)).

repeat(Mode, End) ->
    outer(Mode, 200000, 0),
    case used() < End of
        true -> repeat(Mode, End);
        false -> 0
    end.

outer(_, 0, Sum) -> Sum;
outer(Mode, N, Sum) -> outer(Mode, N - 1, (Sum + middle(Mode, N)) band 65535).

middle(Mode, N) -> inner(Mode, N) + 1.

inner(Mode, N) -> leaf(Mode, N) + ?MODULE:leaf(Mode, N + 1).

leaf(calls, N) -> N * 31 band 65535;
leaf(bifs, N) -> erlang:phash2(integer_to_list(N)) + 1.
