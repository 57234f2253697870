// SPDX-License-Identifier: MIT
// Runs the command on each line of its input, and then echoes the line.
using System;
using System.Reflection;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Threading;

static class Attached
{
    static long sink;
    static Func<int> kept;
    static volatile bool calm;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Hot(long x)
    {
        for (int i = 0; i < 500; i++)
            x = x * 6364136223846793005 + (x >> 7);
        return x;
    }

    static void Spin()
    {
        for (;;)
            sink = Hot(sink + 1);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Early(string text, int[] numbers) => text.Length + numbers.Length;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Late() => 0x1badcafe;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Emit(string name)
    {
        var method = new DynamicMethod(name, typeof(int), Type.EmptyTypes);
        var il = method.GetILGenerator();
        il.Emit(OpCodes.Ldc_I4, 0x5eedf00d);
        il.Emit(OpCodes.Ret);
        kept = method.CreateDelegate<Func<int>>();
        sink += kept();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void EmitAssembly(string name)
    {
        var type = AssemblyBuilder.DefineDynamicAssembly(new(name), AssemblyBuilderAccess.RunAndCollect)
            .DefineDynamicModule(name).DefineType("Passing");
        var il = type.DefineMethod("Run", MethodAttributes.Public | MethodAttributes.Static,
                                   typeof(int), Type.EmptyTypes).GetILGenerator();
        il.Emit(OpCodes.Ldc_I4_1);
        il.Emit(OpCodes.Ret);
        kept = type.CreateType().GetMethod("Run").CreateDelegate<Func<int>>();
        sink += kept();
    }

    static void Collect()
    {
        kept = null;
        for (int i = 0; i < 5; i++) {
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Precompiled() => sink += Version.Parse("1.2").Minor;

    static void Main()
    {
        Console.InputEncoding = Console.OutputEncoding = new System.Text.UTF8Encoding(false);
        sink += Early("", []);
        Console.WriteLine("ready");
        while (Console.ReadLine() is string line) {
            switch (line.Split(' ')) {
            case ["spin"]: new Thread(Spin) { IsBackground = true }.Start(); break;
            case ["late"]: sink += Late(); break;
            case ["precompiled"]: Precompiled(); break;
            case ["emit", var name]: Emit(name); break;
            case ["assembly", var name]: EmitAssembly(name); break;
            case ["calm"]: calm = true; break;
            case ["collect"]: Collect(); break;
            case ["churn"]: new Thread(Churn) { IsBackground = true }.Start(); break;
            }
            Console.WriteLine(line);
        }
    }

    static void Churn()
    {
        for (int i = 0; !calm; i++) {
            Emit($"Churned{i}");
            if (i % 100 == 0)
                GC.Collect();
        }
    }
}
