// SPDX-License-Identifier: MIT
// Every common kind of call, for stepper.c to step through in each of the states that tiering
// takes it through. Compiling is kept out of the stretches, as it takes millions of steps.
using System;
using System.Collections.Generic;
using System.Reflection.Emit;
using System.Runtime;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

interface IShape
{
    int Sides();
}

abstract class Shape
{
    public object Neighbour;

    public abstract int Corners();

    public virtual T Keep<T>(T value) => value;
}

sealed class Triangle : Shape, IShape
{
    public int Sides() => 3;

    public override int Corners() => 3;
}

sealed class Square : Shape, IShape
{
    public int Sides() => 4;

    public override int Corners() => 4;
}

struct Line : IShape
{
    public int Sides() => 1;
}

record struct Pair(object First, object Second, long Number);

static class Stretch
{
    const int SIGUSR2 = 12;
    const int Rounds = 14;

    static readonly Shape[] Shapes = [new Triangle(), new Square()];
    static readonly IShape[] Interfaces = [new Triangle(), new Square(), new Line()];
    static readonly Pair[] Pairs = new Pair[2];
    static readonly Func<int, int> Static = Direct;
    static readonly Func<int> Multicast = (Func<int>)Shapes[0].Corners + Shapes[1].Corners;
    static Func<int, int> dynamic;

    [DllImport("libc")]
    static extern int raise(int signal);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Direct(int value) => value + 1;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static List<T> Generic<T>(T value) => [value];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Calls(int value)
    {
        value = Direct(value) + Static(value) + Multicast() + dynamic(value);
        value += Generic("shared").Count + Generic(value).Count + Interfaces[0].Sides();
        foreach (IShape shape in Interfaces)
            value += shape.Sides();
        foreach (Shape shape in Shapes) {
            value += shape.Corners() + shape.Keep("generic virtual").Length;
            shape.Neighbour = new Square();
        }
        Pairs[0] = new Pair(new int[1], Shapes, value);
        Pairs[1] = Pairs[0];
        return value;
    }

    static Func<int, int> Emit(string name, int addend)
    {
        var method = new DynamicMethod(name, typeof(int), [typeof(int)], typeof(Stretch));
        ILGenerator il = method.GetILGenerator();

        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldc_I4, addend);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Call, Static.Method);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<int, int>>();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Round(int round)
    {
        dynamic = Emit($"Round{round}", round);
        for (int i = 0; i < 12; i++)
            Calls(round);

        raise(SIGUSR2);
        Calls(round);
        raise(SIGUSR2);
        dynamic = null;
    }

    // The runtime promotes a method on a thread of its own, after 30 calls and 100 ms of quiet.
    static void AwaitPromotions()
    {
        long compiled;

        do {
            compiled = JitInfo.GetCompiledMethodCount();
            Thread.Sleep(120);
        } while (compiled != JitInfo.GetCompiledMethodCount());
    }

    static void Main()
    {
        // Keeps the heap of dynamic methods, which would otherwise move each time it empties.
        Func<int, int> anchor = Emit("Anchor", 0);
        anchor(1);

        for (int round = 0; round < Rounds; round++) {
            Round(round);

            // The code of a dynamic method is freed by a finalizer that another one releases.
            for (int i = 0; i < 3; i++) {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
            AwaitPromotions();
        }
        GC.KeepAlive(anchor);
        Console.WriteLine(Environment.ProcessId);
    }
}
