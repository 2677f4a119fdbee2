"""Outside test suites, run on the host and in a sandbox."""
