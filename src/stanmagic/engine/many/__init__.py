"""Runs the numbered tasks of one job, on this machine's cores or on a Dask cluster.

`job.py` says what a job is, and `task_loop.run_tasks` runs one. A worker imports this package, so
it imports nothing itself.
"""
