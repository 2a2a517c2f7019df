"""Parameters with an element for each row: finding them, integrating them out and drawing them."""
