"""Benchmarks for MMPretrain classifiers."""
