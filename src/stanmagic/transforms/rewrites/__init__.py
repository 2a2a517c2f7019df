"""Other ways to write a program that leave its posterior as it is. Each says why it does."""
