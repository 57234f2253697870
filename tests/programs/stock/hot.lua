-- SPDX-License-Identifier: MIT
local function hot(rounds)
    local sum = 0
    for i = 1, rounds do
        if i % 7 == 0 then -- a side trace
            sum = sum + 3
        else
            sum = (sum * 31 + i) % 1009
        end
    end
    return sum
end

print(hot(3e7))
