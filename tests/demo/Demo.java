// SPDX-License-Identifier: MIT
import java.util.HashMap;
import java.util.Map;

/** Three kinds of work for `make demo` to tell apart. */
public class Demo {
    static int countPrimes(int limit) {
        boolean[] composite = new boolean[limit];
        int count = 0;

        for (int n = 2; n < limit; n++) {
            if (composite[n])
                continue;
            count++;
            for (int multiple = 2 * n; multiple < limit; multiple += n)
                composite[multiple] = true;
        }
        return count;
    }

    static int collatzSteps(long n) {
        int steps = 0;

        for (; n != 1; steps++)
            n = n % 2 == 0 ? n / 2 : 3 * n + 1;
        return steps;
    }

    static int countWords(String text) {
        Map<String, Integer> counts = new HashMap<>();

        for (String word : text.split(" "))
            counts.merge(word, 1, Integer::sum);
        return counts.size();
    }

    public static void main(String[] arguments) {
        String text = "every address has a name and every name has a time ".repeat(200);
        long end = System.nanoTime() + 2_000_000_000L, checksum = 0;

        while (System.nanoTime() < end) {
            checksum += countPrimes(200_000) + countWords(text);
            for (int n = 1; n < 2_000; n++)
                checksum += collatzSteps(n);
        }
        System.out.println("checksum " + checksum);
    }
}
