"""Runs the word count on a GPU over more than 1 GiB of text, and compares it with collections.Counter."""

import collections
import json
import re
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

SAMPLE = Path(__file__).parents[1] / "samples" / "cuda_compute" / "word_count.py"
SIZE = 2**30 + 1


def main() -> None:
    """The text is the standard library over and over, so Counter need read it only once."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    piece = b"\n".join([b"", *(file.read_bytes() for file in files), "Größe ∑\r\n".encode(), b"caf\xe9\n"])
    copies = -(-SIZE // len(piece))
    once = collections.Counter(re.findall(rb"[a-z\x80-\xff]+", piece.lower()))
    expected = {word.decode(errors="backslashreplace"): count * copies for word, count in once.items()}
    with tempfile.NamedTemporaryFile() as text:
        text.writelines([piece] * copies)
        text.flush()
        command = [sys.executable, SAMPLE, text.name]
        counted = json.loads(subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=True).stdout)
        report = subprocess.run(command, stdout=subprocess.PIPE, check=True, text=True).stdout
    print(report)
    if "no GPU" in report or counted != expected:
        sys.exit(
            "The demo did not run on a GPU" if counted == expected else "The counts differ from Counter's"
        )
    print(f"{report.splitlines()[0]} All agree with Counter's, over {copies * len(piece) / 2**30:.3f} GiB.")


if __name__ == "__main__":
    main()
