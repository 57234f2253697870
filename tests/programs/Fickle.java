// SPDX-License-Identifier: MIT
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.instrument.Instrumentation;
import java.util.function.IntSupplier;

/** Has its code replaced in several ways. It obeys lines on its input, and echoes each when done. */
public class Fickle {
    static Instrumentation instrumentation;
    static int sink;

    static class Late {
        static int answer() {
            int half = 21;
            return 2 * half; // the last line
        }
    }

    public static void premain(String options, Instrumentation given) {
        instrumentation = given;
    }

    static int step(int x) {
        return x < 0 ? x * 31 : x + 1;
    }

    static void repeat(int x) {
        for (int i = 0; i < 200_000; i++)
            sink += step(x);
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));

        for (String line; (line = input.readLine()) != null;) {
            if (line.equals("warm"))
                repeat(1);
            if (line.equals("turn"))
                repeat(-1);
            if (line.equals("load"))
                sink += ((IntSupplier) Late::answer).getAsInt();
            if (line.equals("redefine"))
                instrumentation.retransformClasses(Late.class);
            System.out.println(line);
        }
    }
}
