"""The concurrency report. It imports nothing here, so that ``witness`` can run without pytest."""
