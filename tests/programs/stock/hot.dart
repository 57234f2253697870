// SPDX-License-Identifier: MIT
@pragma('vm:never-inline')
int hot(int n) {
  var sum = 0;
  for (; n > 0; n--) sum = (sum * 31 + n) & 0xffff;
  return sum;
}

void main() {
  var result = 0;
  for (var round = 0; round < 6000; round++) result = hot(100000);
  print(result);
}
