// SPDX-License-Identifier: MIT
// For tests/soak/workloads.py. Each function is a dynamic method, which the collector unloads.
using System;
using System.Diagnostics;
using System.Reflection.Emit;

static class Soak
{
    static readonly string Ballast = new('_', 16384);

    static Func<long, long> Compile(string name)
    {
        var method = new DynamicMethod(name, typeof(long), [typeof(long)]);
        ILGenerator il = method.GetILGenerator();
        LocalBuilder value = il.DeclareLocal(typeof(long));
        Label loop = il.DefineLabel();

        // do value = value * value + count; while (--count != 0);
        il.MarkLabel(loop);
        il.Emit(OpCodes.Ldloc, value);
        il.Emit(OpCodes.Dup);
        il.Emit(OpCodes.Mul);
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Add);
        il.Emit(OpCodes.Stloc, value);
        il.Emit(OpCodes.Ldarg_0);
        il.Emit(OpCodes.Ldc_I8, 1L);
        il.Emit(OpCodes.Sub);
        il.Emit(OpCodes.Dup);
        il.Emit(OpCodes.Starg_S, (byte)0);
        il.Emit(OpCodes.Brtrue, loop);
        il.Emit(OpCodes.Ldloc, value);
        il.Emit(OpCodes.Ret);

        var function = method.CreateDelegate<Func<long, long>>();
        function(1);
        return function;
    }

    static void Main()
    {
        var functions = new Func<long, long>[16];

        Console.WriteLine(Environment.ProcessId);
        while (Console.ReadLine()?.Split(' ') is string[] words) {
            bool run = words[0] == "run";
            int slot = int.Parse(words[1]);
            long value = long.Parse(words[2]);

            long begin = Stopwatch.GetTimestamp();
            if (run) {
                functions[slot](value);
            } else {
                functions[slot] = Compile($"soak_{value}");
                Compile($"soak_{value}{Ballast}");
                if (value % 4 == 0) {
                    GC.Collect();
                    GC.WaitForPendingFinalizers();
                }
            }
            long end = Stopwatch.GetTimestamp();
            Console.WriteLine($"{begin} {end}");
        }
    }
}
