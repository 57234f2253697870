// SPDX-License-Identifier: MIT
// C2 inlines BigInteger's two Montgomery methods, whose bodies are then leaf calls into the VM.
import java.math.BigInteger;
import java.util.Random;

public class Power {
    public static void main(String[] arguments) {
        Random random = new Random(1);
        BigInteger modulus = new BigInteger(1024, random).setBit(0);
        BigInteger x = new BigInteger(1000, random), exponent = new BigInteger(200, random);

        for (int i = 0; i < 15_000; i++)
            x = x.modPow(exponent, modulus).add(BigInteger.ONE);
    }
}
