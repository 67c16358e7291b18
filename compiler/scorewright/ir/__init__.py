"""The compiler's side of a model: building a program, rewriting it, and describing it."""
