"""The Click commands: a file per command group, imported only when it is called."""
