"""Time and peak memory of a Parquet data set's caption run, rerun and export, by row count.

Run `python -m benchmarks.parquet_scale [ROW_COUNT...]`. The model is a fake, so the figures are overhead only.
"""

import argparse
import io
import json
import multiprocessing
import random
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

GROUP_ROWS = 1000


def write_data_set(directory, row_count):
    """Write distinct JPEGs of 32x32 random pixels, about 1.2 KB each."""
    import pyarrow.parquet
    from PIL import Image

    rng = random.Random(0)

    def create_row(index):
        buffer = io.BytesIO()
        Image.frombytes("RGB", (32, 32), rng.randbytes(32 * 32 * 3)).save(buffer, "JPEG")
        return {"image": {"bytes": buffer.getvalue(), "path": f"{index}.jpg"}, "label": index}

    schema = pyarrow.Table.from_pylist([create_row(0)]).schema
    with pyarrow.parquet.ParquetWriter(directory / "in.parquet", schema) as writer:
        for start in range(0, row_count, GROUP_ROWS):
            rows = map(create_row, range(start, min(start + GROUP_ROWS, row_count)))
            writer.write_table(pyarrow.Table.from_pylist(list(rows)))


def caption_rows(directory, row_count):
    """Like the command, this keeps no results in memory."""
    from cycleprompt.api.caption import plan_captions
    from cycleprompt.execution.blocking import run_blocking
    from cycleprompt.execution.progress import RunObserver
    from cycleprompt.readers.registry import create_image_reader
    from cycleprompt.settings import Settings
    from cycleprompt.testing import FakeModel

    def respond(request):
        model.requests.clear()
        return "A square of coloured noise."

    model = FakeModel(respond)
    settings = Settings.from_keywords({"model": model, "method": "once", "out": directory / "run"})
    plan = plan_captions(create_image_reader(directory / "in.parquet"), settings)
    assert run_blocking(plan.execute(RunObserver())).succeeded == row_count


def export_rows(directory, row_count):
    import cycleprompt

    assert cycleprompt.export(directory / "run", directory / "out.parquet") == row_count


def measure_phase(phase, directory, row_count):
    start = time.perf_counter()
    phase(directory, row_count)
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {
        "seconds": round(time.perf_counter() - start, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_mb": usage.ru_maxrss // 1024,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("row_counts", nargs="*", type=int, default=[10_000, 100_000])
    phases = {"write": write_data_set, "caption": caption_rows, "rerun": caption_rows, "export": export_rows}
    for row_count in parser.parse_args().row_counts:
        with tempfile.TemporaryDirectory() as directory:
            for name, phase in phases.items():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    figures = process.submit(measure_phase, phase, Path(directory), row_count).result()
                print(json.dumps({"rows": row_count, "phase": name, **figures}), flush=True)


if __name__ == "__main__":
    main()
