# SPDX-License-Identifier: MIT
"""An emulated machine without a network, and the root shell on its virtio port."""
import contextlib
import json
import pathlib
import secrets
import shlex
import socket
import subprocess
import tarfile
import time

# Emulation is slow by a factor that nobody can promise.
TIMEOUT = 300
# With random addresses, QEMU translates each program anew at each start, which doubles the time.
KERNEL_ARGUMENTS = "root=/dev/vda rw quiet mitigations=off norandmaps"
FILES = pathlib.PurePosixPath("/opt/test")
SPARE_DISK_SIZE = 1 << 30


class Machine:
    """The image stays as it is: what the guest writes lasts until close()."""
    # Copying byte by byte and a fifth level of page tables are both slow to emulate.
    QEMU = "qemu-system-x86_64", "-cpu", "max,-erms,-la57"
    # The guest's TSC is the host's, but under emulation its watchdog would find it unstable.
    OWN_KERNEL_ARGUMENTS = "console=ttyS0 tsc=reliable"

    def __init__(self, image, kernel, files, directory, qemu_flags=()):
        """`files` appear in the guest under FILES."""
        self.kernel, self.directory = kernel, directory
        self.console = directory / "console.log"
        with tarfile.open(directory / "files.tar", "w", dereference=True) as archive:
            for file in files:
                archive.add(file, file.name)
        self.spare_disk = directory / "spare.img"
        with self.spare_disk.open("wb") as disk:
            disk.truncate(SPARE_DISK_SIZE)

        self.port, guest_end = socket.socketpair()
        self.port.settimeout(TIMEOUT)
        with guest_end:
            self.qemu = subprocess.Popen([
                *self.QEMU, "-accel", "tcg", "-smp", "1", "-m", "1024",
                "-nodefaults", "-nic", "none", "-display", "none", *qemu_flags,
                "-serial", f"file:{self.console}",
                "-kernel", image / f"vmlinuz-{kernel}", "-initrd", image / f"initrd-{kernel}",
                "-append", f"{KERNEL_ARGUMENTS} {self.OWN_KERNEL_ARGUMENTS}",
                "-drive", f"file={image}/root.img,format=raw,if=virtio,snapshot=on",
                "-drive", f"file={directory}/files.tar,format=raw,if=virtio,readonly=on",
                "-drive", f"file={self.spare_disk},format=raw,if=virtio,readonly=on",
                "-device", "virtio-serial-pci",
                "-chardev", f"socket,id=shell,fd={guest_end.fileno()}",
                "-device", "virtserialport,chardev=shell,name=shell",
            ], stdin=subprocess.DEVNULL, pass_fds=[guest_end.fileno()])

    def close(self):
        self.qemu.kill()
        self.qemu.wait()
        self.port.close()
        self.spare_disk.unlink()

    def receive_until(self, ending):
        data = bytearray()
        while not data.endswith(ending):
            chunk = b""
            with contextlib.suppress(TimeoutError):
                chunk = self.port.recv(1 << 16)
            assert chunk, f"the guest is silent:\n{self.console.read_text(errors='replace')}"
            data += chunk
        return bytes(data[:-len(ending)])

    def await_boot(self):
        self.receive_until(b"ready\n")
        self.run("systemctl is-system-running --wait")

    def unpack_files(self):
        self.run(f"mkdir -p {FILES} && tar -xf /dev/vdb -C {FILES} --no-same-owner && "
                 f"chmod -R a+rX {FILES}")

    def mount(self, tree, place):
        """Shows one of our directories, which may be too large to unpack. This works once."""
        subprocess.run(["mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", tree,
                        self.spare_disk], check=True)
        self.run(f"blockdev --flushbufs /dev/vdc; mount --mkdir -o ro /dev/vdc {place}")

    def reboot(self):
        self.port.sendall(b"systemctl reboot\n")
        self.await_boot()

    def attempt(self, script):
        """Runs it in a subshell with its errors fatal. The output is bytes."""
        mark = secrets.token_hex(8)
        self.port.sendall(f"(set -eo pipefail; eval {shlex.quote(script)}) </dev/null "
                          f"2>/run/errors; printf {mark}%d{mark}%s{mark}. $? \"$(</run/errors)\"\n"
                          .encode())
        output, status, errors = self.receive_until(f"{mark}.".encode()).split(mark.encode())
        return subprocess.CompletedProcess(script, int(status), output, errors.decode())

    def run(self, script):
        result = self.attempt(script)
        output = result.stdout.decode()
        assert result.returncode == 0, f"{script}\n{output}{result.stderr}"
        return output.strip()

    def succeeds(self, script):
        return self.attempt(script).returncode == 0

    def json(self, script):
        return json.loads(self.run(script))

    def read(self, path):
        result = self.attempt(f"cat {path}")
        assert result.returncode == 0, result.stderr
        return result.stdout

    def start(self, command):
        """In the background. Returns its pid."""
        return int(self.run(f"{command} >/dev/null & echo $!"))

    def wait_until(self, condition):
        """Returns the condition's first true value."""
        deadline = time.monotonic() + TIMEOUT
        while not (value := condition()):
            assert time.monotonic() < deadline, "the condition never came true"
            time.sleep(0.5)
        return value


class Arm64Machine(Machine):
    """Of image-arm64.sh, which has no systemd."""
    # This one has pages of every size, and no pointer authentication, which is slow to emulate.
    # With -icount its time goes by instructions, and a sample can fall on any of them.
    QEMU = "qemu-system-aarch64", "-machine", "virt", "-cpu", "neoverse-n1", "-icount", "shift=3"
    OWN_KERNEL_ARGUMENTS = "console=ttyAMA0 cryptomgr.notests"

    def await_boot(self):
        self.port.settimeout(4 * TIMEOUT)  # one command may start a JVM
        self.receive_until(b"ready\n")
