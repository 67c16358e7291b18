"""The program and its file. specs/program.md defines them."""
