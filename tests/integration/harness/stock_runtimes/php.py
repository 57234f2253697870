# SPDX-License-Identifier: MIT
import functools

from ..stock import output_of
from .row import STOCK, Conda, Debian, Runtime, command


@functools.cache
def load_opcache():
    """conda-forge's builds have no php.ini, and before 8.5 opcache is an extension."""
    return [] if "OPcache" in output_of(*command("php", "-v")) else ["-dzend_extension=opcache"]


def php(*arguments, mode="tracing"):
    return command("php", *load_opcache(), "-dopcache.enable_cli=1", f"-dopcache.jit={mode}",
                   "-dopcache.jit_buffer_size=16M", "-dopcache.file_update_protection=0",
                   *arguments)


RUNTIME = Runtime(
    "php", "PHP",
    builds=[Conda("php=8.0", "php"), Conda("php=8.1", "php"),
            Debian(12, "php-cli php8.2-opcache"), Debian(13, "php-cli php8.4-opcache php8.4-fpm"),
            Conda("php=8.5", "php")],
    version=lambda: command("php", "--version"),
    advice="opcache.jit",
    idle=lambda: php("-r", "echo PHP_EOL; fgets(STDIN);"),
    hot=lambda: php(STOCK / "hot.php"), hot_name=r"TRACE-\d+\$hot\$")
