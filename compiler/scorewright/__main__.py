"""`python -m scorewright` is the `scorewright` command."""

from scorewright.cli import main

if __name__ == "__main__":
    main()
