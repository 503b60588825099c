"""What the public calls return: labelled tables, summaries and saved files."""
