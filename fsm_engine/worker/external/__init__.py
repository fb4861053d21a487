"""Steps in any language. Their workers claim calls and report on them, and the rules are those of any step."""
