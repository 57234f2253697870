// SPDX-License-Identifier: MIT
// Has the JVM compile each kind of code that differs from run to run, and prints its pid.
import java.util.ArrayList;
import java.util.List;
import java.util.function.IntUnaryOperator;

public class Compared {
    static class Late {
        static int count;
        int field = 3;
    }

    static final Object CONSTANT = new Object();
    static Object last;

    static int scale(int n) {
        return n * 0x9e3779b9;
    }

    static int patched(int n) {
        return n > 400 ? new Late().field + Late.count++ : n;
    }

    static Object allocate(int n) {
        List<Object> list = new ArrayList<>();

        list.add(n % 2 == 0 ? CONSTANT : "text" + n);
        return list.toArray(new Object[0]);
    }

    static int apply(IntUnaryOperator operator, int n) {
        return operator.applyAsInt(n);
    }

    public static void main(String[] arguments) {
        IntUnaryOperator[] operators = {n -> n + 1, n -> n ^ 5, Compared::scale};
        int sum = 0;

        for (int n = 0; n < 20_000; n++) {
            sum += apply(operators[n % 3], n) + patched(n) + scale(n);
            last = allocate(n);
        }
        System.out.println(ProcessHandle.current().pid());
    }
}
