"""`honed serve`: one `Service`, and the protocols through which clients reach it."""
