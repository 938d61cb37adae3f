"""What a report is made of, whatever it is shown on: tables, charts and paragraphs."""
