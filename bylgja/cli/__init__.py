"""The Click commands, grouped by task. A file is imported only when one of its commands is called.

Where commands share a file, each imports its own feature when it runs, so none slows the others.
"""
