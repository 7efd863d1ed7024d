"""Runs the command line in this process."""

import json
import shlex

from typer.testing import CliRunner

from tilebridge.cli import app


def command(line, code=0):
    finished = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert finished.exit_code == code, finished.output
    return finished


def report(line, code=0):
    return json.loads(command(f"{line} --json", code).stdout)


def judged(line, code):
    return report(f"compare {line} --backends none", code)["backends"]["dump"]
