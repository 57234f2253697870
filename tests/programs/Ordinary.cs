// SPDX-License-Identifier: MIT
// Does what programs commonly do, and prints the environment that it and a child see.
using System;
using System.Collections;
using System.Diagnostics;
using System.Linq;
using System.Text.RegularExpressions;
using System.Threading.Tasks;

static class Ordinary
{
    static int Main(string[] arguments)
    {
        if (arguments.Length > 0) {
            using var child = Process.Start(arguments[0], arguments[1..]);
            child.WaitForExit();
            foreach (DictionaryEntry entry in Environment.GetEnvironmentVariables())
                Console.WriteLine($"{entry.Key}={entry.Value}");
            return child.ExitCode;
        }

        var sums = Enumerable.Range(1, 4).Select(n => Task.Run(() => Enumerable.Range(0, n).Sum()));
        Console.WriteLine(string.Join(",", Task.WhenAll(sums).Result));
        Console.WriteLine(new Regex("(a+)b", RegexOptions.Compiled).Match("xaab").Groups[1]);
        GC.Collect();
        try {
            return arguments[0].Length;
        } catch (IndexOutOfRangeException error) {
            Console.Error.WriteLine(error);
            return 3;
        }
    }
}
