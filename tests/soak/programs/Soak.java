// SPDX-License-Identifier: MIT
// For tests/soak/workloads.py. Each function is a renamed Template, and goes with its class loader.
// A few share one, since HotSpot keeps some memory of each loader for good:
// see docs/reference/jvm.md.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.function.LongUnaryOperator;

class Template implements LongUnaryOperator {
    public long applyAsLong(long count) {
        long value = count;
        for (long i = 0; i < count; i++)
            value = value * value + i;
        return value;
    }
}

public class Soak extends ClassLoader {
    static final String BALLAST = "_".repeat(16384);
    static final int CALLS_TO_COMPILE = 400;
    static String template;

    static String constant(String text) {
        return "\1" + (char) (text.length() >> 8) + (char) (text.length() & 0xff) + text;
    }

    static LongUnaryOperator compile(Soak loader, String name) throws Exception {
        byte[] bytes = template.replace(constant("Template"), constant(name))
                               .getBytes(StandardCharsets.ISO_8859_1);
        var constructor = loader.defineClass(name, bytes, 0, bytes.length).getDeclaredConstructor();
        constructor.setAccessible(true);

        var function = (LongUnaryOperator) constructor.newInstance();
        for (int i = 0; i < CALLS_TO_COMPILE; i++)
            function.applyAsLong(1);
        return function;
    }

    public static void main(String[] arguments) throws Exception {
        var functions = new LongUnaryOperator[16];
        Soak loader = new Soak(), ballastLoader = new Soak();
        var input = new BufferedReader(new InputStreamReader(System.in));

        template = new String(Soak.class.getResourceAsStream("Template.class").readAllBytes(),
                              StandardCharsets.ISO_8859_1);
        System.out.println(ProcessHandle.current().pid());
        for (String line; (line = input.readLine()) != null;) {
            String[] words = line.split(" ");
            boolean run = words[0].equals("run");
            int slot = Integer.parseInt(words[1]);
            long value = Long.parseLong(words[2]);

            long begin = System.nanoTime();
            if (run) {
                functions[slot].applyAsLong(value);
            } else {
                functions[slot] = compile(loader, "soak_" + value);
                compile(ballastLoader, "soak_" + value + BALLAST);
                if (value % 4 == 0)
                    loader = new Soak();
                if (value % 16 == 0) {
                    ballastLoader = new Soak();
                    System.gc();
                }
            }
            long end = System.nanoTime();
            System.out.println(begin + " " + end);
        }
    }
}
