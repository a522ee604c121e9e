"""The records that cross pipeline edges and are stored in the work folder."""
