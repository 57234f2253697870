// SPDX-License-Identifier: MIT
// Traced WORKLOAD REQUEST...: serves requests, and marks for stepper.c before each that is named.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;

sealed class Shop
{
    interface IDiscount
    {
        int Apply(int cents);
    }

    sealed record Percent(int Off) : IDiscount
    {
        public int Apply(int cents) => cents - cents * Off / 100;
    }

    sealed record Voucher(int Worth) : IDiscount
    {
        public int Apply(int cents) => Math.Max(0, cents - Worth);
    }

    struct Rounding : IDiscount
    {
        public int Apply(int cents) => cents / 5 * 5;
    }

    sealed record Item(string Name, int Cents);

    readonly string[] names = ["tea", "rye bread", "olives", "soap", "lamp oil", "figs", "twine"];
    readonly IDiscount[] discounts = [new Percent(10), new Voucher(150), new Rounding()];
    readonly Dictionary<string, int> sold = [];
    readonly SortedDictionary<int, string> receipts = [];

    int Charge(List<Item> basket, int request)
    {
        if (request % 256 == 42)
            throw new InvalidOperationException($"card {request} was declined");
        // Later requests bring kinds of discount that a call site has not seen.
        IDiscount discount = discounts[request % (request < 300 ? 1 : request < 2000 ? 2 : 3)];
        return basket.Where(item => item.Cents > 120).Sum(item => discount.Apply(item.Cents));
    }

    public int Serve(int request)
    {
        List<Item> basket = [];
        for (int i = 0; i < 2 + request % 3; i++)
            basket.Add(new Item(names[(request + 3 * i) % 7], 100 + (request + i) * 37 % 400));
        basket.Sort((a, b) => a.Cents.CompareTo(b.Cents));

        var receipt = new StringBuilder();
        foreach (Item item in basket) {
            sold[item.Name] = sold.GetValueOrDefault(item.Name) + 1;
            receipt.Append(item.Name).Append(' ').Append(item.Cents).Append('\n');
        }
        try {
            receipt.Append(Charge(basket, request));
        } catch (InvalidOperationException e) {
            receipt.Append(e.Message);
        }
        receipts[request % 50] = receipt.ToString();
        return receipt.Length;
    }
}

sealed class Calculator
{
    abstract class Node
    {
        public abstract int Value(IDictionary<char, int> variables);
    }

    sealed class Literal(int number) : Node
    {
        public override int Value(IDictionary<char, int> variables) => number;
    }

    sealed class Variable(char name) : Node
    {
        public override int Value(IDictionary<char, int> variables) => variables[name];
    }

    sealed class Operation(Func<int, int, int> apply, Node right, Node left) : Node
    {
        public override int Value(IDictionary<char, int> variables) =>
            apply(left.Value(variables), right.Value(variables));
    }

    readonly Dictionary<string, Func<int, int, int>> operators = new() {
        ["+"] = (a, b) => a + b, ["*"] = (a, b) => a * b, ["/"] = (a, b) => a / b, ["max"] = Math.Max,
    };
    readonly string[] formulas = ["x 12 + y /", "3 x * 40 + y /", "x x * 7 y / +", "x 9 max y /"];

    Node Parse(string formula)
    {
        var stack = new Stack<Node>();
        foreach (string word in formula.Split(' '))
            stack.Push(operators.TryGetValue(word, out var apply)
                           ? new Operation(apply, stack.Pop(), stack.Pop())
                       : int.TryParse(word, out int number) ? new Literal(number)
                                                            : new Variable(word[0]));
        return stack.Pop();
    }

    public int Serve(int request)
    {
        Node tree = Parse(formulas[request % (request < 2000 ? 3 : 4)]);
        try {
            return tree.Value(new Dictionary<char, int> { ['x'] = request, ['y'] = request % 256 - 42 });
        } catch (DivideByZeroException) {
            return -1;
        }
    }
}

static class Traced
{
    const int SIGUSR2 = 12;

    [DllImport("libc")]
    static extern int raise(int signal);

    // The runtime counts calls only after 100 ms without new methods, and compiles on another thread.
    static void Idle()
    {
        long compiled;

        do {
            compiled = JitInfo.GetCompiledMethodCount();
            Thread.Sleep(120);
        } while (compiled != JitInfo.GetCompiledMethodCount());
    }

    static void Main(string[] arguments)
    {
        Func<int, int> serve = arguments[0] == "shop" ? new Shop().Serve : new Calculator().Serve;
        int[] marks = Array.ConvertAll(arguments[1..], int.Parse);
        long sum = 0;

        for (int i = 0, request = 0; i < marks.Length; i++) {
            for (; request < marks[i]; request++) {
                if (request is 30 or 200 or 1000 or 5000 or 10000)
                    Idle();
                sum += serve(request);
            }
            raise(SIGUSR2);
        }
        Console.WriteLine(sum);
    }
}
