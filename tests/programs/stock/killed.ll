; SPDX-License-Identifier: MIT
; Dies of SIGKILL in the last function that lli compiles.
declare i32 @raise(i32)

define i32 @last() {
  %result = call i32 @raise(i32 9)
  ret i32 %result
}

define i32 @main() {
  %result = call i32 @last()
  ret i32 %result
}
