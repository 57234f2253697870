// SPDX-License-Identifier: MIT

import java.util.Scanner;

/** Runs until its input ends. Each line names a method, which is compiled and then kept busy. */
public class Resident {
    static volatile boolean late;
    static volatile long sink;

    static long early(long x, int rounds) {
        for (int i = 0; i < rounds; i++)
            x = x * x ^ x >>> 29 ^ i;
        return x;
    }

    static long late(long x, int rounds) {
        for (int i = 0; i < rounds; i++)
            x = x * x ^ x >>> 31 ^ i;
        return x;
    }

    static void work(boolean which, int rounds) {
        sink = which ? late(sink, rounds) : early(sink, rounds);
    }

    public static void main(String[] arguments) {
        Thread busy = new Thread(() -> {
            for (;;)
                work(late, 1_000_000);
        });
        busy.setDaemon(true);

        for (Scanner input = new Scanner(System.in); input.hasNextLine();) {
            String word = input.nextLine();

            if (!word.equals("ping")) {
                for (int i = 0; i < 20_000; i++)
                    work(word.equals("late"), 1);
                late = word.equals("late");
            }
            if (word.equals("early"))
                busy.start();
            System.out.println(word);
        }
    }
}
