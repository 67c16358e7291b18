"""Each back end writes a program in one format. None knows how it was trained."""
