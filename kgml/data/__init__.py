"""Reading and writing tables, and the schema between values and integer codes."""
