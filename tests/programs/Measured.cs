// SPDX-License-Identifier: MIT
// Runs its methods once its input has a line, and says what reflection knows of them.
// Given a command, it runs that instead.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using System.Reflection.Emit;
using System.Threading;

static class Measured
{
    const int Threads = 4, EmittedPerThread = 50;

    static int Early(int x) => x * 3 + 1;
    static int Straight(int x) => x + 1;
    static int Straight(int x, int y) => x * y + x - y;
    static int Branchy(int x) => x > 5 ? Environment.ProcessorCount : x < 0 ? Environment.ProcessId : 7;
    static T Generic<T>(T x, Dictionary<T, long> table) => table.ContainsKey(x) ? x : default;

    // Each has the same machine code, and `padding` + 2 bytes of IL.
    static void Emit(string name, int padding)
    {
        var method = new DynamicMethod(name, typeof(int), Type.EmptyTypes);
        var il = method.GetILGenerator();
        for (int i = 0; i < padding; i++)
            il.Emit(OpCodes.Nop);
        il.Emit(OpCodes.Ldc_I4_1);
        il.Emit(OpCodes.Ret);
        method.CreateDelegate<Func<int>>()();
    }

    static void EmitMany(object thread)
    {
        for (int i = 0; i < EmittedPerThread; i++) {
            int padding = (int)thread * EmittedPerThread + i;
            Emit($"Padded{padding}", padding);
        }
    }

    static void Main(string[] command)
    {
        if (command.Length > 0) {
            System.Diagnostics.Process.Start(command[0], command[1..]).WaitForExit();
            return;
        }

        Early(1);
        Console.WriteLine("ready");
        Console.ReadLine();

        Branchy(Straight(Straight(1), Generic(2, new Dictionary<int, long>())));
        Version.Parse("1.2");
        Emit("Odd\",1,2,\n\"name", 1000);
        Emit("Long" + new string('g', 20000), 2000);
        var threads = Enumerable.Range(0, Threads).Select(_ => new Thread(EmitMany)).ToArray();
        for (int i = 0; i < Threads; i++)
            threads[i].Start(i);
        Array.ForEach(threads, thread => thread.Join());

        Console.WriteLine(Environment.ProcessId);
        foreach (var method in typeof(Measured).GetMethods(BindingFlags.NonPublic | BindingFlags.Static)
                     .Append(typeof(Version).GetMethod("Parse", [typeof(string)])))
            Console.WriteLine($"{method.Name}/{method.GetParameters().Length} {method.MetadataToken} " +
                              method.GetMethodBody().GetILAsByteArray().Length);
    }
}
