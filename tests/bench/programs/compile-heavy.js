// SPDX-License-Identifier: MIT
let total = 0;
for (let number = 0; number < Number(process.argv[2]); number++) {
  const hot = new Function("n", `let s = ${number}; while (n--) s = (s * 31 + n) | 0; return s`);
  for (let call = 0; call < 400; call++)
    total ^= hot(200);
}
console.log(total);
