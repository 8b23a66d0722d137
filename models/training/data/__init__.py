"""Takes, and the labelled ticks that are made of them."""
