// SPDX-License-Identifier: MIT
using System;
using System.Reflection.Emit;

static class CompileHeavy
{
    static void Main(string[] arguments)
    {
        int total = 0;
        for (int number = 0; number < int.Parse(arguments[0]); number++)
        {
            var method = new DynamicMethod($"Method{number}", typeof(int), [typeof(int)]);
            var body = method.GetILGenerator();
            body.Emit(OpCodes.Ldarg_0);
            body.Emit(OpCodes.Ldc_I4, number);
            body.Emit(OpCodes.Mul);
            body.Emit(OpCodes.Ret);
            total ^= method.CreateDelegate<Func<int, int>>()(31);
        }
        Console.WriteLine(total);
    }
}
