// SPDX-License-Identifier: MIT
// Compiling SECONDS FILE...: runs javac on the files, again and again, for so much processor time.
import java.util.Arrays;
import javax.tools.ToolProvider;

public class Compiling {
    public static void main(String[] arguments) {
        double seconds = Double.parseDouble(arguments[0]);
        String[] words = Arrays.copyOfRange(arguments, 1, arguments.length);

        while (ProcessHandle.current().info().totalCpuDuration().get().toMillis() < 1000 * seconds)
            if (ToolProvider.getSystemJavaCompiler().run(null, null, null, words) != 0)
                System.exit(1);
    }
}
