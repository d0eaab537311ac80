"""The benchmarks for segmentors."""
