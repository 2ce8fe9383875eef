"""Times pumice beside other engines. See docs/benchmarks.md."""
