"""`python -m agentic_pyflink run FILE ...` is `agentic run FILE --runtime pyflink ...`."""

from __future__ import annotations

import sys

from agentic import cli


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["run"]:
        return cli.main(["run", "--runtime", "pyflink", *arguments[1:]])
    asked = arguments[:1] in (["-h"], ["--help"])
    usage = "usage: python -m agentic_pyflink run FILE (--text TEXT | --turns FILE.jsonl) [--help] ..."
    print(usage, file=sys.stdout if asked else sys.stderr)
    return cli.OK if asked else cli.BAD_INPUT


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
