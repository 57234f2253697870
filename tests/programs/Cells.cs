// SPDX-License-Identifier: MIT
// Calls of each kind that goes through a cell. It waits for a line, and then prints its pid.
using System;
using System.Runtime.CompilerServices;
using static System.Runtime.CompilerServices.MethodImplOptions;

class Base
{
    public virtual long Chosen() => 0;
}

sealed class Derived : Base
{
    [MethodImpl(NoInlining)] public override long Chosen() => 4;
}

static unsafe class Cells
{
    static delegate*<long, long> pointer = &First;

    [MethodImpl(NoInlining)] static long First(long n) => n + 1;
    [MethodImpl(NoInlining)] static long Second(long n) => n * 3;
    [MethodImpl(NoInlining)] static long Never(long n) => n * 5;
    [MethodImpl(NoInlining)] static long Last(long n) => n * 7;
    [MethodImpl(NoInlining)] static long ThroughPointer(long n) => pointer(n);

    [MethodImpl(NoInlining)]
    static long Outer(long n, Derived derived) =>
        Second(First(n)) + derived.Chosen() + (n < 0 ? Never(n) : 0) + Environment.ProcessId + Last(n);

    static void Main()
    {
        var derived = new Derived();
        long sum = 0;

        for (long n = 0; n < 3_000_000; n++) {
            sum += Outer(n, derived) + ThroughPointer(n);
            if (n == 1000)
                pointer = &Second;
        }
        Console.WriteLine("ready");
        Console.ReadLine();
        Console.WriteLine(sum == 0 ? 0 : Environment.ProcessId);
    }
}
