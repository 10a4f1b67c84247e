"""Fuzz the parsers with atheris, under caps on memory and time.

    python -m tools.fuzz --seconds 600 [PARSER ...]

An input that crashes, hangs or allocates much is saved in the folder `--findings`.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["remx.formats"]):
    import mxnet as mx
    from tools.fuzz.targets import TARGETS

_RESIDENT_MB, _SECONDS_AN_INPUT = 1024, 10
_SECONDS_A_PROCESS = 200  # Under atheris, a process grows by some 150 bytes with each input.
_ADDRESS_SPACE = 4 << 30  # Catches an allocation even if its pages are never touched.


def fuzz(name, seconds, corpus, findings):
    target, seeds = TARGETS[name]

    @atheris.instrument_func
    def try_one(content):
        try:
            target(content)
        except Exception as error:
            is_refusal = isinstance(error, mx.MXNetError)
            if not is_refusal or isinstance(error.__cause__ or error, MemoryError):
                (findings / f"{name}-error").write_bytes(
                    content
                )  # libFuzzer saves the other kinds.
                raise

    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (_ADDRESS_SPACE, _ADDRESS_SPACE))
    for number, seed in enumerate(seeds()):
        target(seed)
        Path(corpus, f"seed-{number}").write_bytes(seed)
    flags = [
        f"-max_total_time={seconds}", f"-timeout={_SECONDS_AN_INPUT}", "-verbosity=0",
        f"-rss_limit_mb={_RESIDENT_MB}", f"-artifact_prefix={findings / name}-",
        "-print_final_stats=1",
    ]  # fmt: skip
    atheris.Setup([sys.argv[0], *flags, corpus], try_one)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parsers", nargs="*", help=f"some of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each parser")
    parser.add_argument("--findings", type=Path, default=Path(tempfile.gettempdir()))
    options, failed = parser.parse_args(), []
    for name in options.parsers or TARGETS:
        print(f"Fuzzing {name}", flush=True)
        with tempfile.TemporaryDirectory() as corpus:  # libFuzzer ends the process that it runs in.
            for left in range(options.seconds, 0, -_SECONDS_A_PROCESS):
                arguments = name, min(left, _SECONDS_A_PROCESS), corpus, options.findings
                process = multiprocessing.get_context("fork").Process(target=fuzz, args=arguments)
                process.start()
                process.join()
                if process.exitcode:
                    failed.append(name)
                    break
    sys.exit(f"Faults in: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
