"""Each use case, once. The command line and the servers only translate and present."""
