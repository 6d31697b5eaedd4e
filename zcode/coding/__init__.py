"""Z coding of arrays: the rule, and the schedules that run it."""
