# SPDX-License-Identifier: MIT
def hot(n)
  sum = 0
  while n > 0
    sum = (sum + (n & 3)) & 0xffff
    n -= 1
  end
  sum
end

finish = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + 1
result = hot(20_000) while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < finish
puts result
