"""What happens to one video: split, examine each piece, track, render each piece, join."""
