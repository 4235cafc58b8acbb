"""What is printed: the summary of a record, and the pieces of which messages are made."""
