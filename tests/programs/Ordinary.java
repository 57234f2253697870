// SPDX-License-Identifier: MIT
import java.lang.management.ManagementFactory;
import java.util.TreeMap;

/** Prints what a program can see of how its JVM was started. */
public class Ordinary {
    /** As a Java agent, it ends the JVM before that has been fully created. */
    public static void premain(String options) {
        System.exit(5);
    }

    public static void main(String[] arguments) throws Exception {
        System.out.println(ManagementFactory.getRuntimeMXBean().getInputArguments());
        System.out.println(new TreeMap<>(System.getProperties()));
        System.out.println(System.getenv("JAVA_TOOL_OPTIONS"));
        System.out.println(System.getenv("JDK_JAVA_OPTIONS"));
        System.out.println(Thread.getAllStackTraces().keySet().stream().map(Thread::getName)
                .sorted().toList());
        if (arguments.length > 0)
            System.exit(new ProcessBuilder(arguments).inheritIO().start().waitFor() + 3);
    }
}
