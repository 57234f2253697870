# SPDX-License-Identifier: MIT
"""A running program that says "ready", and then echoes each line once it has acted on it."""
import subprocess

from .site import wait_until


class Echo:
    def tell(self, *lines):
        """Fails if the process has printed anything else."""
        for line in lines:
            print(line, file=self.process.stdin, flush=True)
            assert self.process.stdout.readline() == line + "\n"


class Echoing(Echo):
    def __init__(self, site, command, env):
        self.site = site
        self.process = site.spawn(*command, env=env, stderr=subprocess.STDOUT)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n"

    def tell(self, *words):
        super().tell(" ".join(map(str, words)))

    def live_names(self):
        return "".join(self.site.ctl("export", it["id"], "--format", "perf-map").stdout
                       for it in self.site.captures(self.pid)[-1:] if it["dump"])

    def has_names(self, names):
        live = self.live_names()
        return all(name in live for name in names)

    def await_names(self, *names):
        """Meanwhile it only answers lines, as a warm server would."""
        def has_all():
            self.tell("ping")
            return self.has_names(names)
        wait_until(has_all)
