"""The Monitor's pages, each a module with a template of the same name, and the parts that they share."""
