"""The benchmarks, by the name that `eval` takes."""

from cycleprompt.evaluation.benchmarks import chartqa, custom, figureqa, humaneval, mbpp, vqav2

BENCHMARKS = {
    "humaneval": humaneval.BENCHMARK,
    "mbpp": mbpp.BENCHMARK,
    "vqav2": vqav2.BENCHMARK,
    "figureqa": figureqa.BENCHMARK,
    "chartqa": chartqa.BENCHMARK,
    "custom": custom.BENCHMARK,
}
BENCHMARK_OPTIONS = frozenset(option for benchmark in BENCHMARKS.values() for option in benchmark.options)
