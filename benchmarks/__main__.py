"""The speed benchmarks of docs/performance.md."""

import argparse
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))  # for the scripted server and the tiny models

from benchmarks import features, gpu, local, overhead, quantization, review_scale, servers

DEFAULT_BENCHMARKS = {
    "startup": overhead.benchmark_startup,
    "hosted": overhead.benchmark_hosted,
    "ray": overhead.benchmark_ray,
    "scale": overhead.benchmark_scale,
    "grade": overhead.benchmark_grade,
    "cycles": features.benchmark_cycles,
    "formats": features.benchmark_formats,
    "review": features.benchmark_review,
    "review-scale": review_scale.benchmark_review_scale,
    "one-image": local.benchmark_one_image,
    "captions": local.benchmark_captions,
    "code": local.benchmark_code,
    "quantization": quantization.benchmark_quantization,
}
BENCHMARKS = DEFAULT_BENCHMARKS | {
    "gpu-cycle": gpu.benchmark_gpu_cycle,
    "gpu-calls": gpu.benchmark_gpu_calls,
    "server-claims": servers.benchmark_server_claims,
    "server-schemas": servers.benchmark_server_schemas,
}


def parse_absolute_path(text):
    return Path(text).absolute()


parser = argparse.ArgumentParser(
    "python -m benchmarks", description="With no names, runs all that need no GPU or model server."
)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
parser.add_argument("--data", type=parse_absolute_path, default="../shared/data", help="the public data")
parser.add_argument("--peers", type=parse_absolute_path, default="build/peers", help="the output of setup-peers")
parser.add_argument("--keep", type=parse_absolute_path, help="a working directory to keep; quantization resumes in it")
parser.add_argument("--images", type=parse_absolute_path, help="for captions, a directory of other images")
parser.add_argument("--items", type=int, help="the number of images or tasks")
parser.add_argument("--peer-items", type=int, default=16, help="how many of them llama.cpp runs")
parser.add_argument("--slots", type=int, nargs="+", default=[1, 4, 16], help="llama.cpp's numbers of slots to try")
options = parser.parse_args()
if unknown := set(options.names) - set(BENCHMARKS):
    parser.error(f"unknown benchmark {unknown.pop()}")
with tempfile.TemporaryDirectory() as temporary_directory:
    for name in options.names or DEFAULT_BENCHMARKS:
        print(f"\n## {name}", flush=True)
        (directory := Path(options.keep or temporary_directory, name)).mkdir(parents=True, exist_ok=True)
        with chdir(directory):
            BENCHMARKS[name](options)
