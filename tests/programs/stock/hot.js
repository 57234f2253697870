// SPDX-License-Identifier: MIT
function hot(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++)
    sum = (sum * 31 + i) | 0;
  return sum;
}

let total = 0;
for (let i = 0; i < 150; i++)
  total ^= hot(1e6);
console.log(total);
