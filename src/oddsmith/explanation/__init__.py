"""The numbers behind plots and plain-sentence findings."""
