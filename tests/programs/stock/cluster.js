// SPDX-License-Identifier: MIT
// Three workers on one Unix socket. Prints their pids, and serves until its input ends.
const cluster = require('cluster');
const net = require('net');

const WORKERS = 3;

function hot(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++)
    sum = (sum * 31 + i) | 0;
  return sum;
}

if (cluster.isPrimary) {
  const pids = [];
  for (let i = 0; i < WORKERS; i++)
    cluster.fork();
  cluster.on('listening', worker => pids.push(worker.process.pid) == WORKERS &&
                                    console.log(pids.join(' ')));
  process.stdin.on('end', () => cluster.disconnect()).resume();
} else {
  net.createServer(client => client.end(`${process.pid} ${hot(5e6)}\n`)).listen(process.argv[2]);
}
