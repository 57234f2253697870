# SPDX-License-Identifier: MIT
@noinline function hot(rounds)
    sum = 0
    for step in 1:rounds
        sum = (sum * 31 + step) % 1009
    end
    return sum
end

println(hot(150_000_000))
