// SPDX-License-Identifier: MIT
// For tests/soak/workloads.py. Needs --allow-natives-syntax and --expose-gc.
const fs = require('fs');
const readline = require('readline');

// V8 cuts long names, so this is code: Sparkplug makes over 16 KiB of it.
const BALLAST = 'a = a.b + a.c;'.repeat(180);
const functions = [];

function define(name, body) {
  return new Function(`return function ${name}(a) { ${body} }`)();
}

function compile(name) {
  const fn = define(name, 'let x = 1; while (a-- > 0) x = (x * 3 + a) & 0xfffff; return x;');
  %PrepareFunctionForOptimization(fn);
  fn(3);
  %OptimizeFunctionOnNextCall(fn);
  fn(3);
  return fn;
}

fs.writeSync(1, `${process.pid}\n`);
readline.createInterface({ input: process.stdin }).on('line', line => {
  const [command, slot, word] = line.split(' ');
  const value = parseInt(word);

  const begin = process.hrtime.bigint();
  if (command === 'run') {
    functions[slot](value);
  } else {
    functions[slot] = compile(`soak_${value}`);
    %CompileBaseline(define(`soak_${value}_`, BALLAST));
    if (value % 16 === 0)
      gc();
  }
  const end = process.hrtime.bigint();
  fs.writeSync(1, `${begin} ${end}\n`);
});
