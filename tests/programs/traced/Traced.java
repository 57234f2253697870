// SPDX-License-Identifier: MIT
// Traced WORKLOAD REQUEST...: serves requests, and marks for stepper.c before each that is named.
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.function.IntBinaryOperator;
import java.util.function.IntUnaryOperator;
import sun.misc.Signal;

public class Traced {
    static final class Shop implements IntUnaryOperator {
        interface Discount {
            int apply(int cents);
        }

        record Percent(int off) implements Discount {
            public int apply(int cents) { return cents - cents * off / 100; }
        }

        record Voucher(int worth) implements Discount {
            public int apply(int cents) { return Math.max(0, cents - worth); }
        }

        record Item(String name, int cents) {}

        final String[] names = {"tea", "rye bread", "olives", "soap", "lamp oil", "figs", "twine"};
        final Discount[] discounts = {new Percent(10), new Voucher(150), cents -> cents / 5 * 5};
        final Map<String, Integer> sold = new HashMap<>();
        final TreeMap<Integer, String> receipts = new TreeMap<>();

        int charge(List<Item> basket, int request) {
            if (request % 256 == 42)
                throw new IllegalStateException("card " + request + " was declined");
            // Later requests bring kinds of discount that a call site has not seen.
            Discount discount = discounts[request % (request < 300 ? 1 : request < 2000 ? 2 : 3)];
            return basket.stream().filter(item -> item.cents() > 120)
                .mapToInt(item -> discount.apply(item.cents())).sum();
        }

        public int applyAsInt(int request) {
            List<Item> basket = new ArrayList<>();
            for (int i = 0; i < 2 + request % 3; i++)
                basket.add(new Item(names[(request + 3 * i) % 7], 100 + (request + i) * 37 % 400));
            basket.sort(Comparator.comparingInt(Item::cents));

            StringBuilder receipt = new StringBuilder();
            for (Item item : basket) {
                sold.merge(item.name(), 1, Integer::sum);
                receipt.append(item.name()).append(' ').append(item.cents()).append('\n');
            }
            try {
                receipt.append(charge(basket, request));
            } catch (IllegalStateException e) {
                receipt.append(e.getMessage());
            }
            receipts.put(request % 50, receipt.toString());
            return receipt.length();
        }
    }

    static final class Calculator implements IntUnaryOperator {
        abstract static class Node {
            abstract int value(Map<Character, Integer> variables);
        }

        static final class Literal extends Node {
            final int number;
            Literal(int number) { this.number = number; }
            int value(Map<Character, Integer> variables) { return number; }
        }

        static final class Variable extends Node {
            final char name;
            Variable(char name) { this.name = name; }
            int value(Map<Character, Integer> variables) { return variables.get(name); }
        }

        static final class Operation extends Node {
            final IntBinaryOperator operator;
            final Node right, left;

            Operation(IntBinaryOperator operator, Node right, Node left) {
                this.operator = operator;
                this.right = right;
                this.left = left;
            }

            int value(Map<Character, Integer> variables) {
                return operator.applyAsInt(left.value(variables), right.value(variables));
            }
        }

        final Map<String, IntBinaryOperator> operators = Map.of(
            "+", Integer::sum, "*", (a, b) -> a * b, "/", (a, b) -> a / b, "max", Math::max);
        final String[] formulas = {"x 12 + y /", "3 x * 40 + y /", "x x * 7 y / +", "x 9 max y /"};

        Node parse(String formula) {
            ArrayDeque<Node> stack = new ArrayDeque<>();
            for (String word : formula.split(" "))
                if (operators.containsKey(word))
                    stack.push(new Operation(operators.get(word), stack.pop(), stack.pop()));
                else if (Character.isDigit(word.charAt(0)))
                    stack.push(new Literal(Integer.parseInt(word)));
                else
                    stack.push(new Variable(word.charAt(0)));
            return stack.pop();
        }

        public int applyAsInt(int request) {
            Node tree = parse(formulas[request % (request < 2000 ? 3 : 4)]);
            try {
                return tree.value(Map.of('x', request, 'y', request % 256 - 42));
            } catch (ArithmeticException e) {
                return -1;
            }
        }
    }

    // One long loop would be compiled as if it never ended, and a stretch would only see that undone.
    static long serveBatch(IntUnaryOperator service, int first, int end) {
        long sum = 0;
        for (int request = first; request < end; request++)
            sum += service.applyAsInt(request);
        return sum;
    }

    public static void main(String[] arguments) {
        IntUnaryOperator service = arguments[0].equals("shop") ? new Shop() : new Calculator();
        Signal mark = new Signal("USR2");
        int[] marks = Arrays.stream(arguments).skip(1).mapToInt(Integer::parseInt).toArray();
        long sum = 0;

        // Java raises only a signal that it handles. The stepper never delivers it.
        Signal.handle(mark, signal -> {});
        for (int i = 0, request = 0; i < marks.length; i++) {
            for (int end = marks[i], next; request < end; request = next)
                sum += serveBatch(service, request, next = Math.min(request + 500, end));
            Signal.raise(mark);
        }
        System.out.println(sum);
    }
}
