<?php
// SPDX-License-Identifier: MIT
// Spends its time in hot(). With `fork`, a second worker runs the code that the first compiled.

function hot(int $rounds): int
{
    $sum = 1;
    for ($i = 0; $i < $rounds; $i++) {
        $sum = ($sum * 31 + $i) % 1000003;
    }
    return $sum;
}

function work(): void
{
    echo hot(40000000), "\n";
}

if (($argv[1] ?? '') === 'fork') {
    [$left, $right] = stream_socket_pair(STREAM_PF_UNIX, STREAM_SOCK_STREAM, 0);
    if (pcntl_fork() === 0) {
        fread($right, 1);
        work();
        exit(0);
    }
    work();
    fwrite($left, '!');
    pcntl_wait($status);
} else {
    work();
}
exit(7);
