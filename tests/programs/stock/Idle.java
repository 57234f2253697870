// SPDX-License-Identifier: MIT
class Idle {
    public static void main(String[] arguments) throws Exception {
        System.out.println();
        System.in.read();
    }
}
