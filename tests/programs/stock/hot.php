<?php
// SPDX-License-Identifier: MIT
function hot(int $rounds): int
{
    $sum = 0;
    for ($i = 0; $i < $rounds; $i++)
        $sum = ($sum * 31 + $i) & 65535;
    return $sum;
}

echo hot(300_000_000), "\n";
