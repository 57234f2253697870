// SPDX-License-Identifier: MIT
// traced.js WORKLOAD REQUEST...: serves requests, and marks for stepper.c before each that is named.
// A workload may also be the path of a WebAssembly module.
'use strict';

function shop() {
    class Percent {
        constructor(off) { this.off = off; }
        apply(cents) { return cents - Math.floor(cents * this.off / 100); }
    }
    class Voucher {
        constructor(worth) { this.worth = worth; }
        apply(cents) { return Math.max(0, cents - this.worth); }
    }
    const names = ['tea', 'rye bread', 'olives', 'soap', 'lamp oil', 'figs', 'twine'];
    const discounts = [new Percent(10), new Voucher(150), { apply: cents => cents - cents % 5 }];
    const sold = new Map();
    const receipts = [];

    function insert(basket, item, isBefore) {
        let at = basket.length;
        for (; at > 0 && isBefore(item, basket[at - 1]); at--)
            basket[at] = basket[at - 1];
        basket[at] = item;
    }

    function charge(basket, request) {
        if (request % 256 === 42)
            throw new RangeError(`card ${request} was declined`);
        // Later requests bring kinds of discount that a call site has not seen.
        const discount = discounts[request % (request < 300 ? 1 : request < 2000 ? 2 : 3)];
        return basket.filter(item => item.cents > 120)
            .reduce((sum, item) => sum + discount.apply(item.cents), 0);
    }

    return request => {
        const basket = [];
        for (let i = 0; i < 8 + request % 3; i++)
            insert(basket, { name: names[(request + 3 * i) % 7], cents: 100 + (request + i) * 137 % 400 },
                   (a, b) => a.cents < b.cents);

        const { name, cents } = basket[basket.length - 1];
        let receipt = `${name} ${cents}\n`;
        sold.set(name, (sold.get(name) ?? 0) + 1);
        try {
            receipt += charge(basket, request) > 2000 ? 'delivered' : 'collected';
        } catch (error) {
            receipt += error.message;
        }
        receipts[request % 50] = receipt;
        return receipt.length;
    };
}

function calculator() {
    class Literal {
        constructor(number) { this.number = number; }
        value() { return this.number; }
    }
    class Variable {
        constructor(slot) { this.slot = slot; }
        value(variables) { return variables[this.slot]; }
    }
    class Operation {
        constructor(apply, right, left) { this.apply = apply; this.right = right; this.left = left; }
        value(variables) { return this.apply(this.left.value(variables), this.right.value(variables)); }
    }
    function divide(a, b) {
        if (b === 0)
            throw new RangeError('division by zero');
        return Math.trunc(a / b);
    }
    const operators = new Map([['+', (a, b) => a + b], ['*', (a, b) => a * b], ['/', divide],
                               ['^', Math.max]]);
    const formulas = ['x 12 + y /', '3 x * 40 + y /', 'x x * 7 y / +', 'x 9 ^ y /'];

    function parse(formula) {
        const stack = [];
        for (let at = 0; at < formula.length; at++) {
            const first = formula[at];
            if (first >= '0' && first <= '9') {
                let number = 0;
                while (formula[at] !== ' ')
                    number = 10 * number + formula.charCodeAt(at++) - 48;
                stack.push(new Literal(number));
            } else if (first === 'x' || first === 'y') {
                stack.push(new Variable(first === 'x' ? 0 : 1));
            } else if (first !== ' ') {
                stack.push(new Operation(operators.get(first), stack.pop(), stack.pop()));
            }
        }
        return stack.pop();
    }

    return request => {
        const tree = parse(formulas[request % (request < 2000 ? 3 : 4)]);
        try {
            let sum = 0;
            for (const x of [1, 10, 100, request % 1000])
                sum += tree.value([x, request % 256 - 42]);
            return sum;
        } catch {
            return -1;
        }
    };
}

function webAssembly(path) {
    const env = { fail(code) { throw new RangeError(`error ${code}`); } };
    const module = new WebAssembly.Module(require('fs').readFileSync(path));
    const { serve } = new WebAssembly.Instance(module, { env }).exports;

    return request => {
        try {
            return serve(request);
        } catch (error) {
            return error.message.length;
        }
    };
}

const [workload, ...marks] = process.argv.slice(2);
const serve = { shop, calculator }[workload]?.() ?? webAssembly(workload);

// One long loop would be compiled as if it never ended, and a stretch would only see that undone.
function serveBatch(first, end) {
    let sum = 0;
    for (let request = first; request < end; request++)
        sum += serve(request) & 0xff;
    return sum;
}

let request = 0, sum = 0;
for (const mark of marks.map(Number)) {
    for (let next; request < mark; request = next)
        sum += serveBatch(request, next = Math.min(request + 500, mark));
    process.kill(process.pid, 'SIGUSR2');
}
console.log(sum);
