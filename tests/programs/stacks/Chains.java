// SPDX-License-Identifier: MIT
// Chains MILLISECONDS SCENE...: plays the scenes in turn, for that much CPU time or, with 0, until
// its input has a line. The test pads the methods that say so, to keep HotSpot from inlining them.
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.invoke.MutableCallSite;

public class Chains {
    static final long SCENE_NS = 10_000_000;

    static boolean never;
    static Object kept;
    static long sum, end;

    static boolean goesOn() {
        return System.nanoTime() < end;
    }

    static long spin(long x, int n) { /* padded */
        for (int i = 0; i < n; i++)
            x = x * 6364136223846793005L + (x >>> 7);
        return x;
    }

    // Little else than entries and returns. Some arguments go on the stack.
    static void calls() { /* padded */
        while (goesOn())
            for (int i = 0; i < 1000; i++)
                sum += callsOuter(i);
    }

    static long callsOuter(long x) { /* padded */
        return callsMiddle(x, 1, 2, 3, 4, 5, 6, 7, 8) + callsMiddle(x, 8, 7, 6, 5, 4, 3, 2, 1);
    }

    static long callsMiddle(long x, int a, int b, int c, int d, int e, int f, int g, int h) { /* padded */
        long first = callsInner(x + a + h), second = callsInner(first + g);
        return first ^ second;
    }

    static long callsInner(long x) { /* padded */
        return callsLeaf(x) + 1;
    }

    static long callsLeaf(long x) { /* padded */
        return x * 3;
    }

    static final long[] FROM = new long[300], TO = new long[300];
    static Object text = "";

    static void stubs() { /* padded */
        while (goesOn())
            for (int i = 0; i < 300; i++)
                stubsMiddle(i);
    }

    // Compiled code pushes operands for the rounding, and C1's for the type checks too.
    static void stubsMiddle(int n) { /* padded */
        System.arraycopy(FROM, 0, TO, 0, n);
        sum += (long) Math.sin(n);
        if (text instanceof Comparable && text instanceof CharSequence)
            sum++;
    }

    interface Shape {
        long byInterface(long x);
    }

    abstract static class Base implements Shape {
        abstract long byClass(long x);
    }

    static class A extends Base {
        public long byInterface(long x) { return x + 1; }
        long byClass(long x) { return x + 2; }
    }

    static class B extends Base {
        public long byInterface(long x) { return x + 3; }
        long byClass(long x) { return x + 4; }
    }

    static class C extends Base {
        public long byInterface(long x) { return x + 5; }
        long byClass(long x) { return x + 6; }
    }

    static class D extends Base {
        public long byInterface(long x) { return x + 7; }
        long byClass(long x) { return x + 8; }
    }

    static final Base[] SHAPES = {new A(), new B(), new C(), new D()};

    static void megamorphic() { /* padded */
        while (goesOn())
            for (int i = 0; i < 1000; i++)
                sum += megamorphicMiddle(SHAPES[i & 3], SHAPES[i / 3 & 3]);
    }

    static long megamorphicMiddle(Shape shape, Base base) { /* padded */
        return base.byClass(shape.byInterface(sum));
    }

    static native long down(long x);

    static void natives() { /* padded */
        while (goesOn())
            for (int i = 0; i < 300; i++)
                sum += nativesMiddle(i);
    }

    static long nativesMiddle(long x) { /* padded */
        return down(x) + 1;
    }

    static long up(long x) { /* padded */
        return spin(x, 20);
    }

    static final MutableCallSite SITE = new MutableCallSite(MethodHandles.constant(long.class, 0L));
    static final MethodHandle CONSTANT = SITE.dynamicInvoker();

    // Compiled code that depends on the site's target goes on running below a change of it.
    static void deoptimised() throws Throwable { /* padded */
        for (int i = 0; i < 10_000 && goesOn(); i++)
            sum += deoptimisedOuter(false);
        sum += deoptimisedOuter(true);
    }

    static long deoptimisedOuter(boolean change) throws Throwable { /* padded */
        return (long) CONSTANT.invokeExact() + deoptimisedInlined(change);
    }

    static long deoptimisedInlined(boolean change) {
        return deoptimisedInner(change) + 1;
    }

    static long deoptimisedInner(boolean change) { /* padded */
        if (change)
            changeTarget();
        return 1;
    }

    static void changeTarget() { /* padded */
        SITE.setTarget(MethodHandles.constant(long.class, sum));
        // Waiting for the compiler may have taken all of the scene's time.
        end = System.nanoTime() + SCENE_NS;
        while (goesOn())
            sum += spin(sum, 1000);
    }

    static final RuntimeException FAILURE = new RuntimeException();

    static void exceptions() { /* padded */
        while (goesOn()) {
            for (int i = 0; i < 30; i++) {
                try {
                    sum += exceptionsOuter(i);
                } catch (RuntimeException e) {
                    sum++;
                }
            }
        }
    }

    static long exceptionsOuter(int i) { /* padded */
        return exceptionsMiddle(i) + 1;
    }

    static long exceptionsMiddle(int i) { /* padded */
        try {
            return exceptionsInner(i) + 1;
        } finally {
            sum++;
        }
    }

    static long exceptionsInner(int i) { /* padded */
        if (i % 3 != 0)
            throw FAILURE;
        return i;
    }

    static void deep() { /* padded */
        while (goesOn())
            sum += descend(200);
    }

    static long descend(int depth) { /* padded */
        return 1 + (depth > 1 ? descend(depth - 1) : spin(sum, 3000));
    }

    static MethodHandle handle;

    static void handles() throws Throwable { /* padded */
        if (handle == null)
            handle = MethodHandles.lookup().findStatic(
                    Chains.class, "handlesInner", MethodType.methodType(long.class, long.class));
        while (goesOn())
            for (int i = 0; i < 1000; i++)
                sum += handlesMiddle(i);
    }

    static long handlesMiddle(long x) throws Throwable { /* padded */
        return (long) handle.invokeExact(x) + 1;
    }

    static long handlesInner(long x) { /* padded */
        return x + 1;
    }

    static final Object[] OLD = new Object[1 << 16];

    // Allocation in the VM, the collector's barriers, locks, and a walk of this very stack.
    static void runtime() { /* padded */
        for (int i = 0; goesOn(); i++)
            runtimeMiddle(i);
    }

    static synchronized void runtimeMiddle(int i) { /* padded */
        for (int j = 0; j < 20; j++)
            OLD[(i * 20 + j) * 129 & 0xffff] = new int[2][j];
        kept = new Throwable();
    }

    static boolean yields;

    // Every other one yields, and is resumed with only its innermost frames on the carrier's stack.
    static void virtual() throws Exception { /* padded */
        yields = !yields;
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class)
                .invoke(null, new Task())).join();
    }

    static class Task implements Runnable {
        public void run() { /* padded */
            while (goesOn())
                virtualOuter();
        }
    }

    static void virtualOuter() { /* padded */
        virtualMiddle();
        sum += spin(sum, 1000);
    }

    static void virtualMiddle() { /* padded */
        sum += spin(sum, 1000);
        if (yields)
            Thread.yield();
        sum += spin(sum, 1000);
    }

    static long cpuMilliseconds() {
        return ProcessHandle.current().info().totalCpuDuration().get().toMillis();
    }

    public static void main(String[] arguments) throws Throwable {
        long duration = Long.parseLong(arguments[0]);

        System.loadLibrary("chains");
        while (duration > 0 ? cpuMilliseconds() < duration : System.in.available() == 0) {
            for (int i = 1; i < arguments.length; i++) {
                end = System.nanoTime() + SCENE_NS;
                switch (arguments[i]) {
                case "calls": calls(); break;
                case "stubs": stubs(); break;
                case "megamorphic": megamorphic(); break;
                case "natives": natives(); break;
                case "deoptimised": deoptimised(); break;
                case "exceptions": exceptions(); break;
                case "deep": deep(); break;
                case "handles": handles(); break;
                case "runtime": runtime(); break;
                case "virtual": virtual(); break;
                default: throw new IllegalArgumentException(arguments[i]);
                }
            }
        }
    }
}
