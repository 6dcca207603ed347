"""Every option, with its default and its checks. Nothing here imports anything heavy, because `--help` needs it."""
