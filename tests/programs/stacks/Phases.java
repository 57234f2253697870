// SPDX-License-Identifier: MIT
// A plugin for javac, which prints the CPU time that its thread has spent in each phase.
import com.sun.source.util.JavacTask;
import com.sun.source.util.Plugin;
import com.sun.source.util.TaskEvent;
import com.sun.source.util.TaskListener;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

public class Phases implements Plugin, TaskListener {
    final ThreadMXBean threads = ManagementFactory.getThreadMXBean();
    final int[] depths = new int[TaskEvent.Kind.values().length];
    final long[] times = new long[depths.length];

    public String getName() {
        return "Phases";
    }

    public void init(JavacTask task, String... arguments) {
        task.addTaskListener(this);
    }

    public void started(TaskEvent event) {
        if (depths[event.getKind().ordinal()]++ == 0)
            times[event.getKind().ordinal()] -= threads.getCurrentThreadCpuTime();
    }

    public void finished(TaskEvent event) {
        if (--depths[event.getKind().ordinal()] == 0)
            times[event.getKind().ordinal()] += threads.getCurrentThreadCpuTime();
        if (event.getKind() == TaskEvent.Kind.COMPILATION)
            for (TaskEvent.Kind kind : TaskEvent.Kind.values())
                System.out.println("phase " + kind + " " + times[kind.ordinal()]);
    }
}
