"""What results look like: saved HTML and text, and the live widgets."""
