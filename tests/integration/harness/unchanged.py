# SPDX-License-Identifier: MIT
"""Compares a program under `jitdumpctl run` with the same program alone."""


def check_unchanged(site, command, *run_flags, status=0, **options):
    """Both runs must end with `status` and print the same. Returns the one under `run`.

    The options are those of Site.run().
    """
    alone = site.run(*command, status=status, **options)
    under_run = site.ctl("run", *run_flags, "--", *command, status=status, **options)
    assert under_run.stdout == alone.stdout, (alone.stdout, under_run.stdout)
    assert program_lines(under_run.stderr) == program_lines(alone.stderr), \
        (alone.stderr, under_run.stderr)
    return under_run


def program_lines(stderr):
    """Without what jitdumpctl says in its own name."""
    return [line for line in stderr.splitlines() if not line.startswith("jitdumpctl: ")]
