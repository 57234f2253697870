# SPDX-License-Identifier: MIT
"""An LTTng session daemon of our own."""
import contextlib
import os
import pathlib
import shutil
from xml.etree import ElementTree

from harness.site import wait_until

# As root, LTTng would serve the whole machine from /run.
ALONE = ["unshare", "--mount", "sh", "-c",
         'mount -t tmpfs none /run && mount -t tmpfs none /dev/shm && exec "$@"', "sh"]


@contextlib.contextmanager
def session(site, wrapper):
    """Yields the command prefix under which a program's tracepoints are stored, none discarded."""
    home = site.root / "lttng"
    home.mkdir()
    as_root = os.geteuid() == 0
    daemon = site.spawn(*wrapper, *ALONE * as_root, "lttng-sessiond", "--no-kernel", "--quiet",
                        env={"LTTNG_HOME": home})
    wait_until(lambda: "lttng" in pathlib.Path(f"/proc/{daemon.pid}/comm").read_text())
    inside = [*["nsenter", f"--target={daemon.pid}", "--mount", "--wd=."] * as_root,
              "env", f"LTTNG_HOME={home}", "LTTNG_UST_ALLOW_BLOCKING=1"]
    command = [*inside, "lttng", "--no-sessiond"]

    def lttng(*arguments):
        return site.run(*command, *arguments)

    try:
        wait_until(lambda: site.spawn(*command, "--quiet", "list").wait() == 0)
        lttng("create", "bench", f"--output={home}/trace")
        lttng("enable-channel", "--userspace", "--subbuf-size=1M", "--num-subbuf=8",
              "--blocking-timeout=60s", "jit")
        lttng("enable-event", "--userspace", "--channel=jit", "jit:load")
        lttng("start")
        yield inside
        lttng("stop")
        listing = ElementTree.fromstring(lttng("--mi=xml", "list", "bench").stdout)
        if discarded := int(listing.findtext(".//{*}discarded_events")):
            raise RuntimeError(f"LTTng discarded {discarded} events")
    finally:
        daemon.terminate()
        daemon.wait()
        shutil.rmtree(home)
