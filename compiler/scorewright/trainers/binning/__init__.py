"""From columns to bins: a fine grid that ignores the target, then merges that use it."""
