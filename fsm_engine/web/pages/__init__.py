"""The Monitor's pages, one to a module. Each has a template of the same name."""
