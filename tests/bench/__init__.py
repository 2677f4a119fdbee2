"""Each bench_NAME.py has measure(bench), which yields Figures; see docs/performance.md."""
