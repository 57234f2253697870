%% SPDX-License-Identifier: MIT
%% Short functions that call each other. None of them is left by a tail call.
-module(chain).
-export([main/1, leaf/2]).

main([Mode, Rounds]) -> erlang:halt(outer(Mode, list_to_integer(atom_to_list(Rounds)), 0) band 0).

outer(_, 0, Sum) -> Sum;
outer(Mode, N, Sum) -> outer(Mode, N - 1, (Sum + middle(Mode, N)) band 65535).

middle(Mode, N) -> inner(Mode, N) + 1.

inner(Mode, N) -> leaf(Mode, N) + ?MODULE:leaf(Mode, N + 1).

leaf(calls, N) -> N * 31 band 65535;
leaf(bifs, N) -> erlang:phash2(integer_to_list(N)) + 1.
