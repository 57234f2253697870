# SPDX-License-Identifier: MIT
"""`jitdumpctl inject` beside `perf inject --jit`, on the same recordings."""
import functools
import pathlib
import shutil

from frame import Result, disk_mib, interleave, measure, ratios


class Recording:
    def __init__(self, site, name, functions, hot, milliseconds, *options):
        self.site, self.path, self.hot = site, site.root / f"{name}.data", hot
        site.run("perf", "record", "-q", "-e", "cpu-clock:u", "-F", "10000", "-k", "mono", *options,
                 "-o", self.path, "--", site.program("many-functions"), functions, hot,
                 milliseconds, env={"JITDUMP_USE_ARCH_TIMESTAMP": "0"})
        self.capture = pathlib.Path(site.json("list")[-1]["path"])
        self.samples = len(self.symbols(self.path))

    def symbols(self, path):
        return self.site.run("perf", "script", "-i", path, "-F", "ip,sym").stdout.splitlines()

    def inject(self, *command):
        """Starts from an empty build-id cache, checks the names, and removes what was written."""
        home = self.site.root / "home"
        home.mkdir()
        figures = measure([*command, "-i", self.path, "-o", home / "out.data"],
                          env={**self.site.env, "HOME": str(home)})
        names = {line.split()[1] for line in self.symbols(home / "out.data") if "function_" in line}
        if len(names) != self.hot:
            raise RuntimeError(f"{command} named {len(names)} of {self.hot} functions")

        for path in self.capture.glob("jitted-*.so"):
            path.rename(home / path.name)
        figures["disk_mib"] = disk_mib(home)
        shutil.rmtree(home)
        return figures


def run(site, options):
    functions, hot, milliseconds = (1000, 20, 100) if options.quick else (50_000, 200, 2000)
    site.start_daemon()
    base = Recording(site, "base", functions, hot, milliseconds)
    bare = Recording(site, "bare", functions, hot, milliseconds, "-B", "-N")
    wide = Recording(site, "wide", 10 * functions, hot, milliseconds)
    long = Recording(site, "long", functions, hot, 10 * milliseconds)
    print(f"  {functions} functions, {hot} sampled; {base.samples} samples, or {long.samples}")

    stock, ours = ("perf", "inject", "--jit"), (site.program("jitdumpctl"), "inject")
    cases = {
        "stock": (base, *stock),
        "stock, -B -N": (bare, *stock),
        "ours": (base, *ours),
        "ours, -B -N": (bare, *ours),
        "ours --all": (base, *ours, "--all"),
        "ours, 10x functions": (wide, *ours),
        "ours --all, 10x functions": (wide, *ours, "--all"),
        "ours, 10x samples": (long, *ours),
    }
    figures = interleave({name: functools.partial(Recording.inject, *case)
                          for name, case in cases.items()}, options.rounds)

    def compare(above, below, key, **target):
        return Result(f"{key.partition('_')[0]}: {above} / {below}",
                      ratios(figures[above], figures[below], key), **target)

    yield compare("stock", "ours", "seconds", at_least=50)
    yield compare("stock, -B -N", "ours, -B -N", "seconds", at_least=10)
    yield compare("stock", "ours --all", "seconds", at_least=20)
    yield compare("stock", "ours", "disk_mib", at_least=100)
    yield compare("stock, -B -N", "ours, -B -N", "disk_mib", at_least=100)
    for larger in "ours, 10x functions", "ours --all, 10x functions", "ours, 10x samples":
        for key in "seconds", "memory_mib":
            yield compare(larger, larger.partition(",")[0], key, at_most=12)
