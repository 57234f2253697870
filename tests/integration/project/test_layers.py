# SPDX-License-Identifier: MIT
"""tests/layers.py, on a small tree that is in order, and on that tree with one flaw each."""
import subprocess
import sys

import pytest

from harness.stock import SOURCE, output_of

pytestmark = pytest.mark.plain

TABLE = """
| Folder | Its job | May use |
|---|---|---|
| `userlib/` | a library | |
| `daemon/base/` | the bottom | |
| `daemon/ctl/cli/` | the middle | `base/`, `userlib/wire.h` |
| `daemon/ctl/` | the top | `cli/` |
"""
PAGE = "docs/internals/architecture.md"
TREE = {
    PAGE: TABLE,
    "userlib/wire.h": "",
    "userlib/other.h": "",
    # The name of a function of another program, and one of the C library.
    "userlib/client.c": "void low(void) {} int getpid(void) { return 0; }",
    "daemon/base/low.h": "void low(void);",
    "daemon/base/low.c": '#include "low.h"\nint getpid(void); void low(void) { getpid(); }',
    "daemon/ctl/cli/private.h": "void left(void); void right(void);",
    "daemon/ctl/cli/left.h": "",
    "daemon/ctl/cli/left.c": '#include "private.h"\nvoid left(void) { right(); }',
    "daemon/ctl/cli/right.c": '#include "private.h"\nvoid right(void) {}',
    "daemon/ctl/main.c": '#include "base/low.h"\n#include <wire.h>\nvoid top(void) { low(); }',
}


def findings(tree, additions):
    for name in {*TREE, *additions}:
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(f"{additions.get(name, '')}\n{TREE.get(name, '')}\n")
    for source in list(tree.rglob("*.c")):
        output_of("cc", "-Idaemon", "-Iuserlib", "-c", source, "-o", source.with_suffix(".o"),
                  cwd=tree)

    result = subprocess.run([sys.executable, SOURCE / "tests/layers.py", "."], cwd=tree,
                            capture_output=True, text=True)
    assert result.returncode == (1 if result.stderr else 0)
    return result.stderr


def test_a_tree_in_order_passes(tmp_path):
    assert findings(tmp_path, {}) == ""


@pytest.mark.parametrize("additions, finding", [
    ({"daemon/base/low.c": '#include "ctl/cli/left.h"'},
     f"low.c:1 includes ctl/cli/left.h, but {PAGE} does not let daemon/base/ use"),
    ({"daemon/base/low.c": "void right(void); void up(void) { right(); }"},
     f"low.c uses right of right.c, but {PAGE} does not let daemon/base/ use"),
    ({"daemon/ctl/cli/left.c": "void top(void); void up(void) { top(); }"},
     "does not let daemon/ctl/cli/ use daemon/ctl/"),
    ({"daemon/ctl/main.c": '#include "other.h"'}, "does not let daemon/ctl/ use userlib/"),
    ({"daemon/ctl/new/verb.c": ""}, "daemon/ctl/new/ has no row"),
    ({PAGE: "| `daemon/gone/` | nothing | |"}, "daemon/gone is neither"),
    ({"bpf/a.h": "", PAGE: "| `bpf/` | a | `gone/` |"}, "gone is neither"),
    ({"bpf/a/a.h": "", "bpf/b/b.h": "",
      PAGE: "| `bpf/a/` | a | `b/` |\n| `bpf/b/` | b | `a/` |"},
     "the table has a cycle: bpf/a -> bpf/b -> bpf/a"),
    ({"daemon/base/high.h": '#include "low.h"', "daemon/base/low.c": '#include "high.h"'},
     "high -> low -> high\n        daemon/base/high.h:1 includes low.h\n"),
    ({"daemon/ctl/cli/right.c": "void left(void); void back(void) { left(); }"},
     "left -> right -> left\n        daemon/ctl/cli/left.c uses right of right.c\n"),
    ({"daemon/ctl/cli/right.c": '#include "third.h"',
      "daemon/ctl/cli/third.h": '#include "left.h"'}, "left -> right -> third -> left"),
], ids=["include upwards", "symbol upwards", "subfolder uses its parent", "header not named",
        "folder without a row", "row without a folder", "unknown name", "cycle in the table",
        "cycle of includes", "cycle behind a private header", "cycle of both kinds"])
def test_a_flaw_is_found(tmp_path, additions, finding):
    assert finding in findings(tmp_path, additions)
