// SPDX-License-Identifier: MIT

/** Spends its time in inner(), under middle() and outer(), on one line that is inlined there. */
public class HotChain {
    static long mix(long x) {
        return (x * x ^ x >>> 29) * (x ^ x >>> 31) * (x + 1 ^ x >>> 17) + 1; // the hot line
    }

    static long inner(long x, int rounds) {
        for (int i = 0; i < rounds; i++)
            x = mix(x);
        return x;
    }

    static long middle(long x, int rounds) {
        return inner(x, rounds) + 1;
    }

    static long outer(long x, int rounds) {
        return middle(x, rounds) + 1;
    }

    public static void main(String[] arguments) {
        int rounds = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 20_000;
        long x = 1;

        for (int i = 0; i < 200_000; i++)
            x = outer(x, 100);
        for (int i = 0; i < 20_000; i++)
            x = outer(x, rounds);
        System.out.println(x);
    }
}
