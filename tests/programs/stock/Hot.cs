// SPDX-License-Identifier: MIT
static class Hot
{
    static int Spin(int rounds)
    {
        int sum = 0;
        for (int i = 0; i < rounds; i++)
            sum = sum * 31 + (i ^ sum >> 7);
        return sum;
    }

    static void Main() => System.Console.WriteLine(Spin(500_000_000));
}
