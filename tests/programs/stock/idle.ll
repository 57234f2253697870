; SPDX-License-Identifier: MIT
declare i32 @getchar()
declare i64 @write(i32, i8*, i64)

@newline = constant i8 10

define i32 @main() {
  call i64 @write(i32 1, i8* @newline, i64 1)
  call i32 @getchar()
  ret i32 0
}
