# SPDX-License-Identifier: MIT
"""jitdumpctl as a user meets it: installed in a directory of its own, with no daemon running."""
import contextlib
import itertools
import json
import os
import pathlib
import select
import shutil
import subprocess
import tempfile

BUILD = pathlib.Path(os.environ.get("JITDUMP_BUILD", pathlib.Path(__file__).parents[3] / "build"))
NOBODY = 65534
TIMEOUT = 120


class Tool:
    def __init__(self, root):
        self.root = root
        self.prefix = root / "my prefix"
        self.work = root / "work"
        self.state = self.work / "state"
        self.program = self.prefix / "bin/jitdumpctl"
        self.jit = self.prefix / "bin/example-jit"
        self.agent = self.prefix / "lib/jitdump/libjitdump-jvm.so"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.work),
            "JITDUMP_CONTROL": str(root / "no-daemon"),
            "JITDUMP_STATE_DIR": str(self.state),
        }

        root.chmod(0o755)
        self.work.mkdir()
        self.work.chmod(0o777)
        shutil.copytree(BUILD / "bin", self.prefix / "bin")
        shutil.copy(BUILD / "tests/example-jit", self.jit)

    def install_agent(self):
        shutil.copytree(BUILD / "lib/jitdump", self.agent.parent)

    @contextlib.contextmanager
    def start(self, *arguments, env=None, wrapper=(), **options):
        """In `env`, None removes a variable."""
        env = {name: str(value) for name, value in {**self.env, **(env or {})}.items() if value}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([*wrapper, self.program, *arguments], env=env, cwd=self.work,
                              text=True, **{**streams, **options}) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments, status=0, input=None, **options):
        with self.start(*arguments, **options) as process:
            stdout, stderr = process.communicate(input, timeout=TIMEOUT)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    @contextlib.contextmanager
    def daemon(self):
        """Yields the environment of a command under `run`, whose daemon lasts meanwhile."""
        with self.start("run", "--", "sh", "-c", "env; echo; exec cat") as process:
            lines = itertools.takewhile(str.strip, process.stdout)
            yield dict(line.rstrip("\n").split("=", 1) for line in lines)
            process.communicate(timeout=TIMEOUT)


@contextlib.contextmanager
def installed():
    # pytest's own directories are closed to other users.
    with tempfile.TemporaryDirectory(prefix="jitdump-test-") as root:
        yield Tool(pathlib.Path(root))


@contextlib.contextmanager
def expect_exit(pid):
    """Checks that a process, alive at the start of the block, ends after it."""
    with open(os.pidfd_open(pid)) as pidfd:
        yield
        assert select.select([pidfd], [], [], TIMEOUT)[0]
