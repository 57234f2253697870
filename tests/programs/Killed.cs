// SPDX-License-Identifier: MIT
// Dies of SIGKILL in the last method that it compiles.
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static class Killed
{
    const int SIGKILL = 9;

    [DllImport("libc")]
    static extern int raise(int signal);

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Last() => raise(SIGKILL);

    static void Main()
    {
        // Compiles the stub of the call, and sends nothing.
        raise(0);
        Last();
    }
}
