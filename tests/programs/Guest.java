// SPDX-License-Identifier: MIT
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.Map;
import java.util.function.IntUnaryOperator;

/** Has methods of every shape compiled, then obeys lines on its input, and echoes each when done. */
public class Guest {
    static class Nested {
        Nested() {}
    }

    public static class Passing implements IntUnaryOperator {
        public int applyAsInt(int x) {
            return x + 1;
        }
    }

    static void primitives(boolean z, byte b, char c, short s, int i, long j, float f, double d) {}

    static void references(int[][] table, String[] words, Map.Entry<String, Long> entry) {}

    static void gr\u00f6\u00dfe\u6570\ud835\udc65() {}

    static void warmUp() {
        IntUnaryOperator lambda = x -> x + 1;

        for (int i = 0; i < 20_000; i++) {
            primitives(true, (byte) 0, 'c', (short) 0, 0, 0, 0, 0);
            references(null, null, null);
            gr\u00f6\u00dfe\u6570\ud835\udc65();
            new Nested();
            lambda.applyAsInt(i);
        }
    }

    static void runInOwnLoader() throws Exception {
        URL[] path = { Guest.class.getProtectionDomain().getCodeSource().getLocation() };

        try (URLClassLoader loader = new URLClassLoader(path, null)) {
            Object passing = loader.loadClass("Guest$Passing").getConstructor().newInstance();

            for (int i = 0; i < 20_000; i++)
                ((IntUnaryOperator) passing).applyAsInt(i);
        }
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));

        warmUp();
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null;) {
            if (line.equals("load"))
                runInOwnLoader();
            if (line.equals("collect"))
                System.gc();
            System.out.println(line);
        }
    }
}
