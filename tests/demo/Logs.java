// SPDX-License-Identifier: MIT
import java.util.HashMap;
import java.util.Map;

/** The program of `make demo` and of the guide. With any argument, it runs until it is killed. */
public class Logs {
    static int radix = 10;

    static long checksum(long[] ids) {
        long sum = 0;

        for (long id : ids)
            for (long rest = id; rest > 0; rest /= radix)
                sum += rest;
        return sum;
    }

    static Map<String, Integer> countPages(String log) {
        Map<String, Integer> counts = new HashMap<>();

        for (String line : log.split("\n"))
            counts.merge(line.split(" ")[1], 1, Integer::sum);
        return counts;
    }

    public static void main(String[] arguments) {
        StringBuilder log = new StringBuilder();
        long[] ids = new long[20_000];

        for (int i = 0; i < 2_000; i++)
            log.append("GET /page/").append(i % 97).append(" 200\n");
        for (int i = 0; i < ids.length; i++)
            ids[i] = 1_000_000_000_000_000L + i;

        for (int round = 1; round <= 1_000 || arguments.length > 0; round++) {
            int pages = countPages(log.toString()).size();
            long sum = checksum(ids);

            if (round == 1_000)
                System.out.printf("%d pages, checksum %d%n", pages, sum);
        }
    }
}
