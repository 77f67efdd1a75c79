"""Information criteria, exact search and stepwise search."""
