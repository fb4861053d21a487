"""The expression language: its grammar, its evaluator and its limits."""
