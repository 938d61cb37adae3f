"""What came of a run: `results.json`, and from it the tables, for the terminal, files and `report.html`."""
