// SPDX-License-Identifier: MIT
// In the C# that Mono's compiler knows. Its argument says what it does.
using System;
using System.Collections.Generic;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static class OnMono
{
    [DllImport("libc")] static extern int raise(int signal);

    // The interface and the delegate are called through trampolines.
    static int Spin(int rounds)
    {
        IList<string> words = new List<string> { "a", "bc" };
        Func<string> first = words[0].ToString;
        int sum = 0;
        for (int i = 0; i < rounds; i++) {
            for (int j = 0; j < 8; j++)
                sum = sum * 31 + (j ^ sum >> 7);
            sum += words[i & 1].Length + first().Length;
        }
        return sum;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Die() => raise(9);

    static Action Emit(string name)
    {
        var method = new DynamicMethod(name, null, null);
        method.GetILGenerator().Emit(OpCodes.Ret);
        var action = (Action)method.CreateDelegate(typeof(Action));
        action();
        return action;
    }

    static void InOtherDomain() { }

    // Echoes each line. It keeps a method for "emit NAME", and runs and frees a domain for "domain".
    static void Echo()
    {
        var kept = new List<Action>();
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null; Console.WriteLine(line)) {
            if (line.StartsWith("emit "))
                kept.Add(Emit(line.Substring(5)));
            if (line == "domain") {
                var domain = AppDomain.CreateDomain("other");
                domain.DoCallBack(InOtherDomain);
                AppDomain.Unload(domain);
            }
        }
    }

    static void Main(string[] arguments)
    {
        switch (arguments[0]) {
        case "hot": Console.WriteLine(Spin(22000000)); break;
        case "die": Die(); break;
        case "echo": Echo(); break;
        case "idle": Console.WriteLine(); Console.ReadLine(); break;
        }
    }
}
