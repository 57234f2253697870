// SPDX-License-Identifier: MIT
// Spends most of its time in Hot(), through every tier, and the rest in dynamic methods that are
// collected one after another, so that later ones take the addresses of earlier ones.
using System;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static class Tiers
{
    const int Rounds = 20;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Hot(long value, int count)
    {
        for (int i = 0; i < count; i++)
            value = value * 6364136223846793005 + (value >> 29) + i;
        return value;
    }

    // The same loop for each name, so that each fits where the last one was.
    static Func<long, long> Emit(string name)
    {
        var method = new DynamicMethod(name, typeof(long), [typeof(long)]);
        ILGenerator il = method.GetILGenerator();
        LocalBuilder sum = il.DeclareLocal(typeof(long));
        Label loop = il.DefineLabel();

        il.MarkLabel(loop);
        il.Emit(OpCodes.Ldloc, sum);
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Mul);
        il.Emit(OpCodes.Stloc, sum);
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldc_I8, 1L);
        il.Emit(OpCodes.Sub);
        il.Emit(OpCodes.Dup);
        il.Emit(OpCodes.Starg_S, (byte)0);
        il.Emit(OpCodes.Brtrue, loop);
        il.Emit(OpCodes.Ldloc, sum);
        il.Emit(OpCodes.Ret);
        return method.CreateDelegate<Func<long, long>>();
    }

    [DllImport("libc")]
    static extern nint clock();

    // In processor time, so that a busy machine takes no fewer samples.
    static void Repeat(int milliseconds, Action action)
    {
        long end = clock() + milliseconds * 1000L;

        do
            action();
        while (clock() < end);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void RunDynamic(int round)
    {
        Func<long, long> method = Emit($"Round{round}");

        Repeat(10, () => method(3_000_000));
    }

    static void Main()
    {
        // Keeps the heap of dynamic methods, which would otherwise move each time it empties.
        Func<long, long> anchor = Emit("Anchor");
        anchor(1);

        for (int round = 0; round < Rounds; round++) {
            Repeat(35, () => Hot(round, 500_000));
            RunDynamic(round);

            // Its code is freed by a finalizer that another finalizer releases.
            for (int i = 0; i < 3; i++) {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
        }
        GC.KeepAlive(anchor);
        Console.WriteLine(Environment.ProcessId);
    }
}
