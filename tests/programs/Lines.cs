// SPDX-License-Identifier: MIT
// Each marked statement stores 0x5eed0000 plus the digits of its line, so that its code can be found.
using System;
using System.IO;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;

public static class Lines
{
    public static volatile int mark;
    static long sum;

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Marks(int rounds)
    {
#line 100 "/src/plain.cs"
        mark = 0x5eed0100;
        for (int i = 0; i < rounds; i++)
        {
            mark = 0x5eed0103;
#line hidden
            mark = 0x5eed0000;
#line 9000 "/src/a b/é😀 'x';%s.cs"
            mark = 0x5eed9000;
#line 7 "/src/plain.cs"
            mark = 0x5eed0007;
        }
        Inlined();
        mark = 0x5eed0010;
    }

#line 20
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    static void Inlined() => mark = 0x5eed0009;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Late<T>(T value)
    {
        try
        {
#line 300
            mark = 0x5eed0300;
            throw new InvalidOperationException(value.ToString());
        }
        catch (InvalidOperationException)
        {
            mark = 0x5eed0305;
        }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Leaf(long x)
    {
#line 400
        for (int i = 0; i < 20000; i++) x = x * 31 + (x >> 7);
        return x;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Caller()
    {
#line 500
        mark = 1;
        sum = Leaf(sum + 1);
        mark = 2;
    }

    // The call returns to the first instruction of the next line.
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Outer()
    {
#line 600
        Caller();
        mark = 3;
    }

#line default
    [MethodImpl(MethodImplOptions.NoInlining)]
    static WeakReference RunPlugin(string path, bool fromBytes)
    {
        var context = new AssemblyLoadContext(null, isCollectible: true);
        Assembly plugin = fromBytes ? context.LoadFromStream(new MemoryStream(File.ReadAllBytes(path)))
                                    : context.LoadFromAssemblyPath(path);
        plugin.GetType("Lines").GetMethod("Marks").Invoke(null, [1]);
        context.Unload();
        return new WeakReference(context);
    }

    [DllImport("libc")]
    static extern int dup2(int from, int to);

    static void Obey(string[] words)
    {
        switch (words[0])
        {
        case "marks":
            Marks(int.Parse(words[1]));
            break;
        case "often":
            for (int i = 0; i < 50; i++)
                Marks(1);
            break;
        case "late":
            Late(1);
            Late("shared");
            break;
        case "plugin" or "bytes":
            for (var context = RunPlugin(words[1], words[0] == "bytes"); context.IsAlive;)
            {
                GC.Collect();
                GC.WaitForPendingFinalizers();
            }
            break;
        case "calls":
            for (int i = int.Parse(words[1]); i > 0; i--)
                Outer();
            break;
        case "take":
            using (var file = File.OpenHandle("mine", FileMode.Create, FileAccess.Write))
                dup2((int)file.DangerousGetHandle(), int.Parse(words[1]));
            break;
        case "spin":
            new Thread(() => { for (;;) Outer(); }) { IsBackground = true }.Start();
            break;
        }
    }

    static void Main()
    {
        Console.WriteLine(Environment.ProcessId);
        while (Console.ReadLine() is string line)
        {
            Obey(line.Split(' ', 2));
            Console.WriteLine(line);
        }
    }
}
