"""Any bytes give the PLY reader's error with a message, or splats no larger than the file.

The reader is Python, so this libFuzzer target runs through Atheris. It writes its own seeds.

python tests/fuzz/ply.py CORPUS -timeout=5 -max_total_time=1200
"""

import random
import sys
import tempfile
from pathlib import Path

import atheris

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "python"), str(ROOT / "tests/python")]

with atheris.instrument_imports(include=["pumice"]):
    from ply_files import damage, is_read, samples


def mutate(file, most, seed):
    """Changes words, bytes of the vertices under an intact header, or any bytes."""
    dice = random.Random(seed)
    header, end, body = file.partition(b"end_header\n")
    match dice.randrange(4):
        case 0:
            file = atheris.Mutate(file, most)
        case 1 if body:
            file = header + end + atheris.Mutate(body, len(body) + 16)
        case _:
            file = damage(file, dice)
    return file[:most]


def main():
    if not (first := Path(sys.argv[1])).is_file():
        first.mkdir(parents=True, exist_ok=True)
        for index, file in enumerate(samples()):
            (first / f"seed-{index}.ply").write_bytes(file)

    with tempfile.NamedTemporaryFile(buffering=0) as scratch:

        def check(file):
            scratch.seek(0)
            scratch.truncate(scratch.write(file))
            is_read(Path(scratch.name))

        options = ["-max_len=16384", *sys.argv[1:]]
        atheris.Setup([sys.argv[0], *options], check, custom_mutator=mutate)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
