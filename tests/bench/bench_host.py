# SPDX-License-Identifier: MIT
"""What each way of tracking costs a process that is not watched, in a guest's instructions."""
import contextlib
import functools
import pathlib
import subprocess

from bench_tracker import LIMITS
from frame import Result, interleave, ratios, require_tracker
from harness.site import BUILD
from machine import FILES, Machine

IMAGE_SCRIPT = pathlib.Path(__file__).parents[1] / "guest/image.sh"
KERNELS = "6.1", "6.12"
PROGRAMS = ("bin/jitdumpd", "libexec/jitdump/jitdumpctl", "lib/libjitdump.so.1",
            "bench/bystander", "bench/empty-hook")
# Each instruction then takes one nanosecond of the guest's time.
COUNTING = "-icount", "shift=0"
# The count has interrupts and the kernel's deferred work in it, so it too needs a best of several.
LOOPS = 12


@contextlib.contextmanager
def counting_guest(site, kernel):
    image = pathlib.Path(subprocess.check_output([IMAGE_SCRIPT], text=True).strip())
    with contextlib.closing(Machine(image, kernel, [BUILD / path for path in PROGRAMS], site.root,
                                    qemu_flags=COUNTING)) as guest:
        guest.await_boot()
        guest.unpack_files()
        # Where the programs look for the library.
        guest.run(f"ln -s {FILES} {FILES.parent}/lib")
        yield guest


def bystander(guest, wrapper=""):
    figures = guest.json(f"{wrapper} {FILES}/bystander {LOOPS}")
    if abs((length := figures.pop("instruction")) - 1) > 0.001:
        raise RuntimeError(f"an instruction takes {length} ns in the guest, not 1")
    return figures


@contextlib.contextmanager
def daemon(guest, track):
    guest.run("systemd-run --unit=daemon -p Type=notify -p RuntimeDirectory=jitdump "
              f"-p StateDirectory=jitdump {FILES}/jitdumpd --track {track}")
    yield
    require_tracker(guest.json(f"{FILES}/jitdumpctl status --json"))
    guest.run("systemctl stop daemon")


def count_cases(guest, rounds):
    """Counts do not drift, so the cases need not take turns."""
    alone = functools.partial(bystander, guest)
    figures = interleave({"no tracker": alone}, rounds)
    figures |= interleave({"empty hook": functools.partial(alone, FILES / "empty-hook")}, rounds)
    for track in "clients", "host":
        with daemon(guest, track):
            figures |= interleave({track: alone}, rounds)
    return figures


def run(site, options):
    for kernel in KERNELS[:1] if options.quick else KERNELS:
        print(f"  Linux {kernel}:")
        with counting_guest(site, kernel) as guest:
            figures = count_cases(guest, options.rounds)
        for work, limit in LIMITS.items():
            for case, target in ("empty hook", None), ("clients", limit), ("host", limit):
                yield Result(f"{work}: {case} / no tracker",
                             ratios(figures[case], figures["no tracker"], work), at_most=target)
