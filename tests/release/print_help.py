"""Prints a JSON object with the `--help` text of every command. One process saves start-up time."""

import io
import json
import re
import sys
from contextlib import redirect_stdout, suppress

from tonrail.cli import main


def collect_help(*command):
    sys.argv = [*command, "--help"]
    with redirect_stdout(io.StringIO()) as output, suppress(SystemExit):
        main()
    text = output.getvalue()
    texts = {" ".join(command): text}
    for name in re.findall(r"^  (\S+)", text.partition("\nCommands:\n")[2], re.MULTILINE):
        texts |= collect_help(*command, name)
    return texts


if __name__ == "__main__":
    print(json.dumps(collect_help("tonrail")))
