"""Count the words in text files, on a GPU if there is one and otherwise on the host.

A word is a maximal run of ASCII letters and bytes of 128 and above, with ASCII case folded.
"""

import argparse
import codecs
import collections
import contextlib
import json
import os
import re
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np

from cuda import compute, core, jit

WORD = re.compile(rb"[A-Za-z\x80-\xff]+")
PIECE_BYTES = 8 << 20  # Of the text, for each task on a cluster.


def letter(byte):
    """The byte in lower case, or 0 if it is not part of a word."""
    if ord("A") <= byte <= ord("Z"):
        return byte + 32
    return byte if ord("a") <= byte <= ord("z") or byte >= 128 else 0


def count_words(text, stage):
    """Where each distinct word occurs once, and how often it occurs, the commonest first.

    `text` is an array of bytes that starts and ends outside a word. It decides where all this runs.
    """

    def starts_word(i):
        return letter(text[i]) != 0 and letter(text[i - 1]) == 0

    def hash_word(i):  # FNV-1a
        state = np.uint64(0xCBF29CE484222325)
        while letter(text[i]):
            state = (state ^ letter(text[i])) * 0x100000001B3
            i += 1
        return state

    def same_word(i, j):
        while letter(text[i]) and letter(text[i]) == letter(text[j]):
            i, j = i + 1, j + 1
        return letter(text[i]) == letter(text[j])

    with stage("select word starts"):
        positions = compute.CountingIterator(np.uint32(0) if len(text) <= 2**32 else 0)
        starts = compute.lazy(positions, len(text)).filter(starts_word).collect()
    with stage("hash"):
        hashes = compute.map(starts, hash_word)
    with stage("sort"):
        _, starts = compute.sort(hashes, starts)
    with stage("count runs"):  # Comparing the words themselves keeps apart those whose hashes collide.
        examples, counts = compute.run_length_encode(starts, equal=same_word)
    with stage("rank"):
        counts, examples = compute.sort(counts, examples, descending=True)
    return examples, counts


def files_in(path):
    if not path.is_dir():
        return [path]
    return [
        file
        for entry in sorted(path.iterdir())
        if entry.is_file() or is_real_folder(entry)
        for file in files_in(entry)
    ]


def is_real_folder(path):
    return path.is_dir() and not path.is_symlink()


def read(paths):
    """The files' bytes, with a line break around each so that no word spans two."""
    if paths:
        files = [
            file for path in paths for file in files_in(Path(os.environ.get("KEEL_CALLER_CWD", ""), path))
        ]
    else:
        library = Path(sysconfig.get_path("stdlib"))
        files = [
            file
            for file in sorted(library.rglob("*.py"))
            if "site-packages" not in file.relative_to(library).parts
        ]
    return b"\n".join([b"", *(file.read_bytes().removeprefix(codecs.BOM_UTF8) for file in files), b""])


def find_gpu():
    try:
        device = core.Device()
    except core.CUDAError:
        return None
    device.set_current()
    return device


def tally(data, stage=contextlib.nullcontext):
    """A Counter of the words in some bytes, and where they were counted."""
    gpu = find_gpu()
    with stage("load"):
        text = np.frombuffer(data, np.uint8)
        text = core.Array.from_numpy(text) if gpu else text
    results = count_words(text, stage)
    words = collections.Counter()
    for start, count in zip(*((x.to_numpy() if gpu else x).tolist() for x in results), strict=True):
        words[WORD.match(data, start)[0].lower().decode(errors="backslashreplace")] += count
    return words, gpu.name if gpu else "the host, since there is no GPU"


def pieces(data):
    """The text in parts that each start and end outside a word."""
    start = 0
    while start < len(data) - 1:
        end = min(start + PIECE_BYTES, len(data) - 1)
        end = word.end() if (word := WORD.match(data, end)) else end
        yield data[start : end + 1]
        start = end


def tally_on_cluster(data, address):
    try:
        import distributed

        client = distributed.Client(address, timeout=10)
    except (ImportError, OSError, ValueError) as error:
        sys.exit(f"word_count: cannot use the scheduler at {address}: {error}")
    words, places = collections.Counter(), set()
    with client:
        job = jit.portable(tally)  # The workers need this file's source to compile its functions.
        tasks = [client.submit(job, piece, pure=False) for piece in pieces(data)]
        for done, task in enumerate(distributed.as_completed(tasks), 1):
            counted, place = task.result()
            task.release()
            words.update(counted)
            places.add(place)
            print(f"{done} of {len(tasks)} pieces", end="\r" if done < len(tasks) else "\n", file=sys.stderr)
    return words, f"the workers of {address} ({'; '.join(sorted(places))})"


def show(words, where, seconds):
    print(f"{words.total():,} words, {len(words):,} distinct. Counted on {where}.\n")
    top = words.most_common(15)
    for word, count in top:
        print(f"{word[:20]:>20} {count:>12,} {'#' * round(40 * count / top[0][1])}")
    print("\nTimes include compiling, on the first run.")
    for name, taken in seconds.items():
        print(f"{name:>20} {1e3 * taken:>12.1f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="files or folders; by default Python's standard library"
    )
    parser.add_argument("--json", action="store_true", help="print only a {word: count} object of every word")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="count on the workers of this Dask scheduler")
    options = parser.parse_args()
    gpu, seconds = None if options.scheduler else find_gpu(), {}

    @contextlib.contextmanager
    def stage(name):
        start = time.perf_counter()
        yield
        if gpu:
            gpu.sync()
        seconds[name] = time.perf_counter() - start

    with stage("read"):
        try:
            data = read(options.paths)
        except OSError as error:
            sys.exit(f"word_count: cannot read {error.filename}: {error.strerror}")
    if options.scheduler:
        with stage("count on the cluster"):
            words, where = tally_on_cluster(data, options.scheduler)
    else:
        words, where = tally(data, stage)
    sys.stdout.reconfigure(errors="backslashreplace")
    if options.json:
        print(json.dumps(words))
    else:
        show(words, where, seconds)


if __name__ == "__main__":
    try:
        main()
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (core.CUDAError, RuntimeError) as error:
        sys.exit(f"word_count: {error}")
