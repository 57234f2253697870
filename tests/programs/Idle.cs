// SPDX-License-Identifier: MIT
// Says that it has started, and waits for a line.
System.Console.WriteLine();
System.Console.ReadLine();
