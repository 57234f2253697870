// SPDX-License-Identifier: MIT
import java.util.*;
import java.util.concurrent.atomic.LongAdder;

/** Works on every CPU, 50 frames down, and answers each line of input with the work done so far. */
public class Steady {
    static final LongAdder done = new LongAdder();

    static int work(int depth, Map<String, Integer> counts) {
        if (depth > 0)
            return work(depth - 1, counts) + 1;
        for (int i = 0; i < 1000; i++)
            counts.merge("word" + i % 97, 1, Integer::sum);
        return counts.size();
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < Runtime.getRuntime().availableProcessors(); i++) {
            Thread worker = new Thread(() -> {
                while (work(50, new HashMap<>()) > 0)
                    done.increment();
            });
            worker.setDaemon(true);
            worker.start();
        }
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine())
            System.out.println(done.sum());
    }
}
