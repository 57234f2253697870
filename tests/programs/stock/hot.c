/* SPDX-License-Identifier: MIT */
/* Compiled to bitcode, for lli. */
#include <stdio.h>

static __attribute__((noinline)) unsigned hot(unsigned rounds)
{
        volatile unsigned sum = 0;

        for (unsigned i = 0; i < rounds; i++)
                sum = sum * 31 + i;
        return sum;
}

int main(int argc, char **argv)
{
        printf("%u %d\n", hot(200000000), argc);
        return 0;
}
