"""`--learn`: a node collects commands, and a process outside the graph learns lips from them."""
