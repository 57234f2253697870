// SPDX-License-Identifier: MIT

/** One chain of calls, which is compiled as two methods: run() and work(). */
public class Inlined {
    static long mix(long x) {
        return (x * x ^ x >>> 29) * (x ^ x >>> 31) * (x + 1 ^ x >>> 17) + 1; // mix
    }

    static long step(long x) {
        return mix(mix(x)); // step
    }

    static long work(long x, int rounds) {
        for (int i = 0; i < rounds; i++)
            x = step(x); // work
        return x;
    }

    static long relay(long x, int rounds) {
        return work(x, rounds) + 1; // relay
    }

    static long pass(long x, int rounds) {
        return relay(x, rounds) + 1; // pass
    }

    static long run(long x, int rounds) {
        return pass(x, rounds) + 1; // run
    }

    public static void main(String[] arguments) {
        long x = 1;

        for (int i = 0; i < 30_000; i++)
            x = run(x, 10);
        for (int i = 0; i < 5_000; i++)
            x = run(x, 20_000);
        System.out.println(x);
    }
}
