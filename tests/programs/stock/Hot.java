// SPDX-License-Identifier: MIT
public class Hot {
    static int hot(int rounds) {
        int sum = 0;
        for (int i = 0; i < rounds; i++)
            sum = sum * 31 + (i ^ sum >>> 7);
        return sum;
    }

    public static void main(String[] arguments) {
        System.out.println(hot(600_000_000));
    }
}
