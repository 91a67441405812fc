"""The steps that join the other packages: receive, analyze, report, deliver, dispatch."""
