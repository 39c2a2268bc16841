"""Speed beside peers, and the quality figures that `eval` does not give. Run: python -m benchmarks --help"""
