<?php
// SPDX-License-Identifier: MIT
// Short functions that call each other for as many milliseconds as the first argument says.
function leaf($n) { return $n & 63 ? $n * 31 & 0xffff : strlen(md5("$n")); }
function inner($n) { return leaf($n) + leaf($n + 1); }
function middle($n) { return inner($n) + 1; }

function outer($rounds)
{
    for ($i = $sum = 0; $i < $rounds; $i++)
        $sum = $sum + middle($i) & 0xffff;
    return $sum;
}

function used()
{
    $usage = getrusage();
    return $usage["ru_utime.tv_sec"] * 1000 + $usage["ru_utime.tv_usec"] / 1000;
}

for ($end = used() + (int)$argv[1]; used() < $end;)
    outer(100000);
