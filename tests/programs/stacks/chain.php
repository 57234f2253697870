<?php
// SPDX-License-Identifier: MIT
function leaf($n) { return $n & 63 ? $n * 31 & 0xffff : strlen(md5("$n")); }
function inner($n) { return leaf($n) + leaf($n + 1); }
function middle($n) { return inner($n) + 1; }

function outer($rounds)
{
    for ($i = $sum = 0; $i < $rounds; $i++)
        $sum = $sum + middle($i) & 0xffff;
    return $sum;
}

outer((int)$argv[1]);
