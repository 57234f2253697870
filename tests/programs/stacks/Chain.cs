// SPDX-License-Identifier: MIT
// Short methods that call each other in the way that the second argument names, for as many
// milliseconds as the first says.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

interface IStep { int Inner(int n); }
class Even : IStep { [MethodImpl(MethodImplOptions.NoInlining)] public int Inner(int n) => Chain.Leaf(n) + 1; }
class Odd : IStep { [MethodImpl(MethodImplOptions.NoInlining)] public int Inner(int n) => Chain.Leaf(n) + 2; }

static unsafe class Chain
{
    static readonly IStep[] steps = { new Even(), new Odd() };
    static readonly List<int> list = new() { 3, 1, 2 };
    static Func<int, int> middle;

    [DllImport("libc")]
    static extern void qsort(int* items, nint count, nint size, delegate* unmanaged<int*, int*, int> compare);

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Leaf(int n) => n * 31 & 0xffff;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Calls(int n) => steps[n & 1].Inner(n) + 1;

    [UnmanagedCallersOnly]
    static int Compare(int* a, int* b) => Leaf(*a) - Leaf(*b);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Native(int n)
    {
        int* items = stackalloc int[] { n, 1, 2 };
        qsort(items, 3, sizeof(int), &Compare);
        return items[0];
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Library(int n)
    {
        list.Sort((a, b) => Leaf(a + n) - Leaf(b + n));
        return n.ToString().Length + DateTime.UtcNow.Second;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Funclet(int n)
    {
        try {
            if (n % 1000 == 0)
                throw new InvalidOperationException();
        } catch (InvalidOperationException) {
            for (int i = 0; i < 20000; i++)
                n += Leaf(i);
        } finally {
            n += Leaf(n);
        }
        return n;
    }

    // Called once, so its loop is replaced on the stack.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Outer(TimeSpan time)
    {
        int sum = 0;

        for (time += Environment.CpuUsage.UserTime; Environment.CpuUsage.UserTime < time;)
            for (int i = 0; i < 20000; i++)
                sum += middle(i);
        return sum;
    }

    static int Main(string[] arguments)
    {
        middle = arguments[1] switch {
            "native" => Native, "library" => Library, "funclet" => Funclet, _ => Calls,
        };
        return Outer(TimeSpan.FromMilliseconds(int.Parse(arguments[0]))) == -1 ? 1 : 0;
    }
}
