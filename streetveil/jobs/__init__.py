"""What happens to one file. Every interface calls these functions."""
