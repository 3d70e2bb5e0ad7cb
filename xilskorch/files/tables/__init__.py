"""Tables in any format as cells of text, and what those cells mean."""
