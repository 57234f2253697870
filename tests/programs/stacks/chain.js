// SPDX-License-Identifier: MIT
// Short functions that call each other for as many milliseconds as the first argument says.
const { Worker, isMainThread, workerData } = require('worker_threads');
const [time, mode] = isMainThread ? process.argv.slice(2) : workerData;

// Its function 0 is imported; 1, $upper, calls 2, $lower, which calls 0.
function wasm(callee) {
  const text = string => [string.length, ...Buffer.from(string)];
  const sized = bytes => [bytes.length, ...bytes];
  const section = (id, ...bytes) => [id, ...sized(bytes)];
  const body = index => sized([0, 0x20, 0, 0x10, index, 0x41, 1, 0x6a, 0x0b]);
  return new WebAssembly.Instance(new WebAssembly.Module(Uint8Array.from([
    0, 0x61, 0x73, 0x6d, 1, 0, 0, 0,
    ...section(1, 1, 0x60, 1, 0x7f, 1, 0x7f),
    ...section(2, 1, ...text('js'), ...text('callee'), 0, 0),
    ...section(3, 2, 0, 0),
    ...section(7, 1, ...text('upper'), 0, 1),
    ...section(10, 2, ...body(2), ...body(0)),
    ...section(0, ...text('name'), ...section(1, 2, 1, ...text('upper'), 2, ...text('lower'))),
  ])), { js: { callee } }).exports.upper;
}

function leaf(n) { return n & 63 ? n * 31 & 0xffff : JSON.stringify([n]).length; }
function inner(n) { return leaf(n, 'spare') + leaf(n + 1) & 0xffff; }
const next = mode === 'wasm' ? wasm(inner) : inner;
function middle(n) { return next(n) + 1; }

function outer() {
  let sum = 0;
  for (let i = 0; i < 20000; i++)
    sum = sum + middle(i) & 0xffff;
  return sum;
}

function drive() {
  if (mode === 'announce')
    require('fs').writeSync(1, '\n');
  for (const end = process.cpuUsage().user + time * 1000; process.cpuUsage().user < end;)
    outer();
}

// Called once, so it stays interpreted.
function cold() { drive(); }

if (mode === 'worker')
  new Worker(__filename, { workerData: [time] });
else
  cold();
