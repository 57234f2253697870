# SPDX-License-Identifier: MIT
from .row import STOCK, Debian, Runtime, command

JIT = ["-dopcache.enable_cli=1", "-dopcache.jit=tracing", "-dopcache.jit_buffer_size=16M",
       "-dopcache.file_update_protection=0"]

RUNTIME = Runtime(
    "php", "PHP",
    builds=[Debian(12, "php-cli php8.2-opcache")],
    version=lambda: command("php", "--version"),
    advice="opcache.jit",
    idle=lambda: command("php", *JIT, "-r", "echo PHP_EOL; fgets(STDIN);"),
    hot=lambda: command("php", *JIT, STOCK / "hot.php"), hot_name=r"TRACE-\d+\$hot\$")
